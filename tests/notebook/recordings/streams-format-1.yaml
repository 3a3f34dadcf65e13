format: codeagent.recording
version: 1
turns:
- prompt: Run a
  model: scripted
  id: 8b32a211
  replies:
  - calls:
    - tool: ReadNotebook
      arguments: {}
      status: ok
      result: |-
        The notebook has 5 cells. The user is at cell 1.
        --- cell 1, id a (code) ---
        birds.groupby('kind').grams.mean()
        --- cell 2, id b (code) ---
        birds.grams.plot(title='Weights')
        --- cell 3, id c (code) ---
        birds.head()
        --- cell 4, id d (code) ---
        for n in range(900): print('line', n, n*n)
        birds.grams.hist()
        plt.show()
        birds.describe()
        --- cell 5, id e (code) ---
        import sys
        print('a')
        print('b',file=sys.stderr)
        print('c')
        fig,ax=plt.subplots()
        ax.plot([1,2])
        fig
  - calls:
    - tool: RunCell
      arguments:
        cell_id: a
      status: ok
      result: |-
        Series, 2 rows x 1 column
        kind (index) | grams
        gull | 55.714286
        tern | 57.142857
  - text: Ran a.
  ending: done
- prompt: Run b
  model: scripted
  id: a0fe98f6
  follows: 8b32a211
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: b
      status: ok
      result: '[Plot shown to the user: Weights]'
  - text: Ran b.
  ending: done
- prompt: Run c
  model: scripted
  id: eeb336d7
  follows: a0fe98f6
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: c
      status: ok
      result: |-
        DataFrame, 5 rows x 2 columns
        kind | grams
        gull | 0.0
        tern | 1.428571
        gull | 2.857143
        tern | 4.285714
        gull | 5.714286
  - text: Ran c.
  ending: done
- prompt: Run d
  model: scripted
  id: 62c29f92
  follows: eeb336d7
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: d
      status: ok
      result: |-
        line 0 0
        line 1 1
        line 2 4
        line 3 9
        line 4 16
        line 5 25
        line 6 36
        line 7 49
        line 8 64
        line 9 81
        line 10 100
        line 11 121
        line 12 144
        line 13 169
        line 14 196
        line 15 225
        line 16 256
        line 17 289
        line 18 324
        line 19 361
        line 20 400
        line 21 441
        line 22 484
        line 23 529
        line 24 576
        line 25 625
        line 26 676
        line 27 729
        line 28 784
        line 29 841
        line 30 900
        line 31 961
        line 32 1024
        line 33 1089
        line 34 1156
        line 35 1225
        line 36 1296
        line 37 1369
        line 38 1444
        line 39 1521
        line 40 1600
        line 41 1681
        line 42 1764
        line 43 1849
        line 44 1936
        line 45 2025
        line 46 2116
        line 47 2209
        line 48 2304
        line 49 2401
        line 50 2500
        line 51 2601
        line 52 2704
        line 53 2809
        line 54 2916
        line 55 3025
        line 56 3136
        line 57 3249
        line 58 3364
        line 59 3481
        line 60 3600
        line 61 3721
        line 62 3844
        line 63 3969
        line 64 4096
        line 65 4225
        line 66 4356
        line 67 4489
        line 68 4624
        line 69 4761
        line 70 4900
        line 71 5041
        line 72 5184
        line 73 5329
        line 74 5476
        line 75 5625
        line 76 5776
        line 77 5929
        line 78 6084
        line 79 6241
        line 80 6400
        line 81 6561
        line 82 6724
        line 83 6889
        line 84 7056
        line 85 7225
        line 86 7396
        line 87 7569
        line 88 7744
        line 89 7921
        line 90 8100
        line 91 8281
        line 92 8464
        line 93 8649
        line 94 8836
        line 95 9025
        line 96 9216
        line 97 9409
        line 98 9604
        line 99 9801
        line 100 10000
        line 101 10201
        line 102 10404
        line 103 10609
        line 104 10816
        line 105 11025
        line 106 11236
        line 107 11449
        line 108 11664
        line 109 11881
        line 110 12100
        line 111 12321
        line 112 12544
        line 113 12769
        line 114 12996
        line 115 13225
        line 116 13456
        line 117 13689
        line 118 13924
        line 119 14161
        line 120 14400
        line 121 14641
        line 122 14884
        line 123 15129
        line 124 15376
        line 125 15625
        line 126 15876
        line 127 16129
        line 128 16384
        line 129 16641
        line 130 16900
        line 131 17161
        line 132 17424
        line 133 17689
        line 134 17956
        line 135 18225
        line 136 18496
        line 137 18769
        line 138 19044
        line 139 19321
        line 140 19600
        line 141 19881
        line 142 20164
        line 143 20449
        line 144 20736
        line 145 21025
        line 146 21316
        line 147 21609
        line 148 21904
        line 149 22201
        line 150 22500
        line 151 22801
        line 152 23104
        line 153 23409
        line 154 23716
        line 155 24025
        line 156 24336
        line 157 24649
        line 158 24964
        line 159 25281
        line 160 25600
        line 161 25921
        line 162 26244
        line 163 26569
        line 164 26896
        line 165 27225
        line 166 27556
        line 167 27889
        line 168 28224
        line 169 28561
        line 170 28900
        line 171 29241
        line 172 29584
        line 173 29929
        line 174 30276
        line 175 30625
        line 176 30976
        line 177 31329
        line 178 31684
        line 179 32041
        line 180 32400
        line 181 32761
        line 182 33124
        line 183 33489
        line 184 33856
        line 185 34225
        line 186 34596
        line 187 34969
        line 188 35344
        line 189 35721
        line 190 36100
        line 191 36481
        line 192 36864
        line 193 37249
        line 194 37636
        line 195 38025
        line 196 38416
        line 197 38809
        line 198 39204
        line 199 39601
        line 200 40000
        line 201 40401
        line 202 40804
        line 203 41209
        line 204 41616
        line 205 42025
        line 206 42436
        line 207 42849
        line 208 43264
        line 209 43681
        line 210 44100
        line 211 44521
        line 212 44944
        line 213 45369
        line 214 45796
        line 215 46225
        line 216 46656
        line 217 47089
        line 218 47524
        line 219 47961
        line 220 48400
        line 221 48841
        line 222 49284
        line 223 49729
        line 224 50176
        line 225 50625
        line 226 51076
        line 227 51529
        line 228 51984
        line 229 52441
        line 230 52900
        line 231 53361
        line 232 53824
        line 233 54289
        line 234 54756
        line 235 55225
        line 236 55696
        line 237 56169
        line 238 56644
        line 239 57121
        line 240 57600
        line 241 58081
        line 242 58564
        line 243 59049
        line 244 59536
        line 245 60025
        line 246 60516
        line 247 61009
        line 248 61504
        line 249 62001
        line 250 62500
        line 251 63001
        line 252 63504
        line 253 64009
        line 254 64516
        line 255 65025
        line 256 65536
        line 257 66049
        line 258 66564
        line 259 67081
        line 260 67600
        line 261 68121
        line 262 68644
        line 263 69169
        line 264 69696
        line 265 70225
        line 266 70756
        line 267 71289
        line 268 71824
        line 269 72361
        line 270 72900
        line 271 73441
        line 272 73984
        line 273 74529
        line 274 75076
        line 275 75625
        line 276 76176
        line 277 76729
        line 278 77284
        line 279 77841
        line 280 78400
        line 281 78961
        line 282 79524
        line 283 80
        [... the middle is left out ...]
        6921
        line 662 438244
        line 663 439569
        line 664 440896
        line 665 442225
        line 666 443556
        line 667 444889
        line 668 446224
        line 669 447561
        line 670 448900
        line 671 450241
        line 672 451584
        line 673 452929
        line 674 454276
        line 675 455625
        line 676 456976
        line 677 458329
        line 678 459684
        line 679 461041
        line 680 462400
        line 681 463761
        line 682 465124
        line 683 466489
        line 684 467856
        line 685 469225
        line 686 470596
        line 687 471969
        line 688 473344
        line 689 474721
        line 690 476100
        line 691 477481
        line 692 478864
        line 693 480249
        line 694 481636
        line 695 483025
        line 696 484416
        line 697 485809
        line 698 487204
        line 699 488601
        line 700 490000
        line 701 491401
        line 702 492804
        line 703 494209
        line 704 495616
        line 705 497025
        line 706 498436
        line 707 499849
        line 708 501264
        line 709 502681
        line 710 504100
        line 711 505521
        line 712 506944
        line 713 508369
        line 714 509796
        line 715 511225
        line 716 512656
        line 717 514089
        line 718 515524
        line 719 516961
        line 720 518400
        line 721 519841
        line 722 521284
        line 723 522729
        line 724 524176
        line 725 525625
        line 726 527076
        line 727 528529
        line 728 529984
        line 729 531441
        line 730 532900
        line 731 534361
        line 732 535824
        line 733 537289
        line 734 538756
        line 735 540225
        line 736 541696
        line 737 543169
        line 738 544644
        line 739 546121
        line 740 547600
        line 741 549081
        line 742 550564
        line 743 552049
        line 744 553536
        line 745 555025
        line 746 556516
        line 747 558009
        line 748 559504
        line 749 561001
        line 750 562500
        line 751 564001
        line 752 565504
        line 753 567009
        line 754 568516
        line 755 570025
        line 756 571536
        line 757 573049
        line 758 574564
        line 759 576081
        line 760 577600
        line 761 579121
        line 762 580644
        line 763 582169
        line 764 583696
        line 765 585225
        line 766 586756
        line 767 588289
        line 768 589824
        line 769 591361
        line 770 592900
        line 771 594441
        line 772 595984
        line 773 597529
        line 774 599076
        line 775 600625
        line 776 602176
        line 777 603729
        line 778 605284
        line 779 606841
        line 780 608400
        line 781 609961
        line 782 611524
        line 783 613089
        line 784 614656
        line 785 616225
        line 786 617796
        line 787 619369
        line 788 620944
        line 789 622521
        line 790 624100
        line 791 625681
        line 792 627264
        line 793 628849
        line 794 630436
        line 795 632025
        line 796 633616
        line 797 635209
        line 798 636804
        line 799 638401
        line 800 640000
        line 801 641601
        line 802 643204
        line 803 644809
        line 804 646416
        line 805 648025
        line 806 649636
        line 807 651249
        line 808 652864
        line 809 654481
        line 810 656100
        line 811 657721
        line 812 659344
        line 813 660969
        line 814 662596
        line 815 664225
        line 816 665856
        line 817 667489
        line 818 669124
        line 819 670761
        line 820 672400
        line 821 674041
        line 822 675684
        line 823 677329
        line 824 678976
        line 825 680625
        line 826 682276
        line 827 683929
        line 828 685584
        line 829 687241
        line 830 688900
        line 831 690561
        line 832 692224
        line 833 693889
        line 834 695556
        line 835 697225
        line 836 698896
        line 837 700569
        line 838 702244
        line 839 703921
        line 840 705600
        line 841 707281
        line 842 708964
        line 843 710649
        line 844 712336
        line 845 714025
        line 846 715716
        line 847 717409
        line 848 719104
        line 849 720801
        line 850 722500
        line 851 724201
        line 852 725904
        line 853 727609
        line 854 729316
        line 855 731025
        line 856 732736
        line 857 734449
        line 858 736164
        line 859 737881
        line 860 739600
        line 861 741321
        line 862 743044
        line 863 744769
        line 864 746496
        line 865 748225
        line 866 749956
        line 867 751689
        line 868 753424
        line 869 755161
        line 870 756900
        line 871 758641
        line 872 760384
        line 873 762129
        line 874 763876
        line 875 765625
        line 876 767376
        line 877 769129
        line 878 770884
        line 879 772641
        line 880 774400
        line 881 776161
        line 882 777924
        line 883 779689
        line 884 781456
        line 885 783225
        line 886 784996
        line 887 786769
        line 888 788544
        line 889 790321
        line 890 792100
        line 891 793881
        line 892 795664
        line 893 797449
        line 894 799236
        line 895 801025
        line 896 802816
        line 897 804609
        line 898 806404
        line 899 808201
        [Plot shown to the user]
        DataFrame, 8 rows x 1 column
        (index) | grams
        count | 80.0
        mean | 56.428571
        std | 33.197
        min | 0.0
        25% | 28.214286
        50% | 56.428571
        75% | 84.642857
        max | 112.857143
      sha256: 64144e9f4407bf12637594bbf2653c87714dc02e06445509bf38d1d24947c79c
  - text: Ran d.
  ending: done
- prompt: Run e
  model: scripted
  id: 85394f74
  follows: 62c29f92
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: e
      status: ok
      result: |-
        a
        b
        c
        [Plot shown to the user]
  - text: Ran e.
  ending: done
