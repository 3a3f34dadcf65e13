format: codeagent.recording
version: 1
turns:
- prompt: How many columns has visits?
  model: scripted
  id: f7d39492
  frames:
    visits: 'pandas DataFrame, 60 rows x 5 columns: mrn, ward, age, cost, admitted'
  replies:
  - text: Five.
  ending: done
- prompt: Describe the data.
  model: scripted
  id: fce4013f
  follows: f7d39492
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: visits
      status: ok
      result: |-
        visits: pandas DataFrame, 60 rows x 5 columns
        Columns:
        - mrn (str): all distinct
        - ward (str): Cardiac (20), Neuro (20), Renal (20)
        - age (int64): 20 to 80, mean 49.6
        - cost (float64): 100.25 to 188.75, mean 144.5
        - admitted (datetime64[us]): 2024-01-01 00:00:00 to 2024-02-29 00:00:00
        First rows:
        mrn | ward | age | cost | admitted
        MRN-7301 | Cardiac | 20 | 100.25 | 2024-01-01
        MRN-7314 | Neuro | 27 | 101.75 | 2024-01-02
        MRN-7327 | Renal | 34 | 103.25 | 2024-01-03
        MRN-7340 | Cardiac | 41 | 104.75 | 2024-01-04
        MRN-7353 | Neuro | 48 | 106.25 | 2024-01-05
        (55 more rows not shown)
  - calls:
    - tool: DescribeData
      arguments:
        name: rates
      status: ok
      result: |-
        rates: dict, 2 items
        - 'Cardiac': 1.2
        - 'Renal': 1.5
  - text: There are 60 visits.
  ending: done
- prompt: What is @visits about, by @notes.txt?
  model: scripted
  id: 9bf015c1
  follows: fce4013f
  attached:
  - tool: Read
    arguments:
      file_path: notes.txt
    status: ok
    result: "1\tCosts are in euros."
  - tool: DescribeData
    arguments:
      name: visits
    status: ok
    result: |-
      visits: pandas DataFrame, 60 rows x 5 columns
      Columns:
      - mrn (str): all distinct
      - ward (str): Cardiac (20), Neuro (20), Renal (20)
      - age (int64): 20 to 80, mean 49.6
      - cost (float64): 100.25 to 188.75, mean 144.5
      - admitted (datetime64[us]): 2024-01-01 00:00:00 to 2024-02-29 00:00:00
      First rows:
      mrn | ward | age | cost | admitted
      MRN-7301 | Cardiac | 20 | 100.25 | 2024-01-01
      MRN-7314 | Neuro | 27 | 101.75 | 2024-01-02
      MRN-7327 | Renal | 34 | 103.25 | 2024-01-03
      MRN-7340 | Cardiac | 41 | 104.75 | 2024-01-04
      MRN-7353 | Neuro | 48 | 106.25 | 2024-01-05
      (55 more rows not shown)
  replies:
  - text: Visits to three wards, in euros.
  ending: done
- prompt: Total the cost by ward.
  model: scripted
  id: fab4bab8
  follows: 9bf015c1
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: visits.groupby('Ward').cost.sum()
      status: error
      result: |-
        Line 1: visits.groupby('Ward').cost.sum()
        KeyError: 'Ward'
        Hint: Did you mean 'ward'? The columns of visits are: mrn, ward, age, cost, admitted.
        Changes made before the error remain. Call RunPython again now, with corrected code.
  - calls:
    - tool: RunPython
      arguments:
        code: import no_such_library
      status: error
      result: |-
        Line 1: import no_such_library
        ModuleNotFoundError: No module named 'no_such_library'
        Hint: Do not install it unasked. Run the code again without it.
        Changes made before the error remain. Call RunPython again now, with corrected code.
  - calls:
    - tool: RunPython
      arguments:
        code: len(visits[visits.ward == 'renal'])
      status: ok
      result: |-
        0
        Warning: No row matches 'renal'. The values of visits['ward'] are: Cardiac, Neuro, Renal.
        If you meant one of those values, call RunPython again now, with corrected code.
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          totals = visits.groupby('ward').cost.sum()
          totals
      status: ok
      result: |-
        Series, 3 rows x 1 column
        ward (index) | cost
        Cardiac | 2860.0
        Neuro | 2890.0
        Renal | 2920.0
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          visits['dear'] = visits.cost > 150
          dear = visits[visits.dear]
      status: ok
      result: The code ran and printed nothing.
  - calls:
    - tool: RunPython
      arguments:
        code: dear.head(3)
      status: ok
      result: |-
        DataFrame, 3 rows x 6 columns
        (index) | mrn | ward | age | cost | admitted | dear
        34 | MRN-7743 | Neuro | 75 | 151.25 | 2024-02-04 | True
        35 | MRN-7756 | Renal | 21 | 152.75 | 2024-02-05 | True
        36 | MRN-7769 | Cardiac | 28 | 154.25 | 2024-02-06 | True
  - calls:
    - tool: RunPython
      arguments:
        code: pass
      status: ok
      result: The code ran and printed nothing.
  - text: Renal costs the most.
  ending: done
- prompt: Print a lot.
  model: scripted
  id: 86b57635
  follows: fab4bab8
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          lines = visits.to_csv() * 8
          print(lines)
      status: ok
      result: |-
        ,mrn,ward,age,cost,admitted,dear
        0,MRN-7301,Cardiac,20,100.25,2024-01-01,False
        1,MRN-7314,Neuro,27,101.75,2024-01-02,False
        2,MRN-7327,Renal,34,103.25,2024-01-03,False
        3,MRN-7340,Cardiac,41,104.75,2024-01-04,False
        4,MRN-7353,Neuro,48,106.25,2024-01-05,False
        5,MRN-7366,Renal,55,107.75,2024-01-06,False
        6,MRN-7379,Cardiac,62,109.25,2024-01-07,False
        7,MRN-7392,Neuro,69,110.75,2024-01-08,False
        8,MRN-7405,Renal,76,112.25,2024-01-09,False
        9,MRN-7418,Cardiac,22,113.75,2024-01-10,False
        10,MRN-7431,Neuro,29,115.25,2024-01-11,False
        11,MRN-7444,Renal,36,116.75,2024-01-12,False
        12,MRN-7457,Cardiac,43,118.25,2024-01-13,False
        13,MRN-7470,Neuro,50,119.75,2024-01-14,False
        14,MRN-7483,Renal,57,121.25,2024-01-15,False
        15,MRN-7496,Cardiac,64,122.75,2024-01-16,False
        16,MRN-7509,Neuro,71,124.25,2024-01-17,False
        17,MRN-7522,Renal,78,125.75,2024-01-18,False
        18,MRN-7535,Cardiac,24,127.25,2024-01-19,False
        19,MRN-7548,Neuro,31,128.75,2024-01-20,False
        20,MRN-7561,Renal,38,130.25,2024-01-21,False
        21,MRN-7574,Cardiac,45,131.75,2024-01-22,False
        22,MRN-7587,Neuro,52,133.25,2024-01-23,False
        23,MRN-7600,Renal,59,134.75,2024-01-24,False
        24,MRN-7613,Cardiac,66,136.25,2024-01-25,False
        25,MRN-7626,Neuro,73,137.75,2024-01-26,False
        26,MRN-7639,Renal,80,139.25,2024-01-27,False
        27,MRN-7652,Cardiac,26,140.75,2024-01-28,False
        28,MRN-7665,Neuro,33,142.25,2024-01-29,False
        29,MRN-7678,Renal,40,143.75,2024-01-30,False
        30,MRN-7691,Cardiac,47,145.25,2024-01-31,False
        31,MRN-7704,Neuro,54,146.75,2024-02-01,False
        32,MRN-7717,Renal,61,148.25,2024-02-02,False
        33,MRN-7730,Cardiac,68,149.75,2024-02-03,False
        34,MRN-7743,Neuro,75,151.25,2024-02-04,True
        35,MRN-7756,Renal,21,152.75,2024-02-05,True
        36,MRN-7769,Cardiac,28,154.25,2024-02-06,True
        37,MRN-7782,Neuro,35,155.75,2024-02-07,True
        38,MRN-7795,Renal,42,157.25,2024-02-08,True
        39,MRN-7808,Cardiac,49,158.75,2024-02-09,True
        40,MRN-7821,Neuro,56,160.25,2024-02-10,True
        41,MRN-7834,Renal,63,161.75,2024-02-11,True
        42,MRN-7847,Cardiac,70,163.25,2024-02-12,True
        43,MRN-7860,Neuro,77,164.75,2024-02-13,True
        44,MRN-7873,Renal,23,166.25,2024-02-14,True
        45,MRN-7886,Cardiac,30,167.75,2024-02-15,True
        46,MRN-7899,Neuro,37,169.25,2024-02-16,True
        47,MRN-7912,Renal,44,170.75,2024-02-17,True
        48,MRN-7925,Cardiac,51,172.25,2024-02-18,True
        49,MRN-7938,Neuro,58,173.75,2024-02-19,True
        50,MRN-7951,Renal,65,175.25,2024-02-20,True
        51,MRN-7964,Cardiac,72,176.75,2024-02-21,True
        52,MRN-7977,Neuro,79,178.25,2024-02-22,True
        53,MRN-7990,Renal,25,179.75,2024-02-23,True
        54,MRN-8003,Cardiac,32,181.25,2024-02-24,True
        55,MRN-8016,Neuro,39,182.75,2024-02-25,True
        56,MRN-8029,Renal,46,184.25,2024-02-26,True
        57,MRN-8042,Cardiac,53,185.75,2024-02-27,True
        58,MRN-8055,Neuro,60,187.25,2024-02-28,True
        59,MRN-8068,Renal,67,188.75,2024-02-29,True
        ,mrn,ward,age,cost,admitted,dear
        0,MRN-7301,Cardiac,20,100.25,2024-01-01,False
        1,MRN-7314,Neuro,27,101.75,2024-01-02,False
        2,MRN-7327,Renal,34,103.25,2024-01-03,False
        3,MRN-7340,Cardiac,41,104.75,2024-01-04,False
        4,MRN-7353,Neuro,48,106.25,2024-01-05,False
        5,MRN-7366,Renal,55,107.75,2024-01-06,False
        6,MRN-7379,Cardiac,62,109.25,2024-01-07,False
        7,MRN-7392,Neuro,69,110.75,2024-01-08,False
        8,MRN-7405,Renal,76,112.25,2024-01-09,False
        9,MRN-7418,Cardiac,22,113.75,2024-01-10,False
        10,MRN-7431,Neuro,29,115.25,2024-01-11,False
        11,MRN-7444,Renal,36,116.75,2024-01-12,False
        12,MRN-7457,Cardiac,43,118.25,2024-01-13,False
        13,MRN-7470,Neuro,50,119.75,2024-01-14,False
        14,MRN-7483,Renal,57,121.25,2024-01-15,False
        15,MRN-7496,Cardiac,64,122.75,2024-01-16,False
        16,MRN-7509,Neuro,71,124.25,2024-01-17,False
        17,MRN-7522,Renal,78,125.75,2024-01-18,False
        18,MRN-7535,Cardiac,24,127.25,2024-01-19,False
        19,MRN-7548,Neuro,31,128.75,2024-01-20,False
        20,MRN-7561,Renal,38,130.25,2024-01-21,False
        21,MRN-7574,Cardiac,45,131.75,2024-01-22,False
        22,MRN-7587,Neuro,52,133.25,2024-01-23,False
        23,MRN-7600,Renal,59,134.75,2024-01-24,False
        24,MRN-7613,Cardiac,66,136.25,2024-01-25,False
        25,MRN-7626,Neuro,73,137.75,2024-01-26,False
        26,MRN-7639,Renal,80,139.25,2024-01-27,False
        27,MRN-
        [... the middle is left out ...]
        02-01,False
        32,MRN-7717,Renal,61,148.25,2024-02-02,False
        33,MRN-7730,Cardiac,68,149.75,2024-02-03,False
        34,MRN-7743,Neuro,75,151.25,2024-02-04,True
        35,MRN-7756,Renal,21,152.75,2024-02-05,True
        36,MRN-7769,Cardiac,28,154.25,2024-02-06,True
        37,MRN-7782,Neuro,35,155.75,2024-02-07,True
        38,MRN-7795,Renal,42,157.25,2024-02-08,True
        39,MRN-7808,Cardiac,49,158.75,2024-02-09,True
        40,MRN-7821,Neuro,56,160.25,2024-02-10,True
        41,MRN-7834,Renal,63,161.75,2024-02-11,True
        42,MRN-7847,Cardiac,70,163.25,2024-02-12,True
        43,MRN-7860,Neuro,77,164.75,2024-02-13,True
        44,MRN-7873,Renal,23,166.25,2024-02-14,True
        45,MRN-7886,Cardiac,30,167.75,2024-02-15,True
        46,MRN-7899,Neuro,37,169.25,2024-02-16,True
        47,MRN-7912,Renal,44,170.75,2024-02-17,True
        48,MRN-7925,Cardiac,51,172.25,2024-02-18,True
        49,MRN-7938,Neuro,58,173.75,2024-02-19,True
        50,MRN-7951,Renal,65,175.25,2024-02-20,True
        51,MRN-7964,Cardiac,72,176.75,2024-02-21,True
        52,MRN-7977,Neuro,79,178.25,2024-02-22,True
        53,MRN-7990,Renal,25,179.75,2024-02-23,True
        54,MRN-8003,Cardiac,32,181.25,2024-02-24,True
        55,MRN-8016,Neuro,39,182.75,2024-02-25,True
        56,MRN-8029,Renal,46,184.25,2024-02-26,True
        57,MRN-8042,Cardiac,53,185.75,2024-02-27,True
        58,MRN-8055,Neuro,60,187.25,2024-02-28,True
        59,MRN-8068,Renal,67,188.75,2024-02-29,True
        ,mrn,ward,age,cost,admitted,dear
        0,MRN-7301,Cardiac,20,100.25,2024-01-01,False
        1,MRN-7314,Neuro,27,101.75,2024-01-02,False
        2,MRN-7327,Renal,34,103.25,2024-01-03,False
        3,MRN-7340,Cardiac,41,104.75,2024-01-04,False
        4,MRN-7353,Neuro,48,106.25,2024-01-05,False
        5,MRN-7366,Renal,55,107.75,2024-01-06,False
        6,MRN-7379,Cardiac,62,109.25,2024-01-07,False
        7,MRN-7392,Neuro,69,110.75,2024-01-08,False
        8,MRN-7405,Renal,76,112.25,2024-01-09,False
        9,MRN-7418,Cardiac,22,113.75,2024-01-10,False
        10,MRN-7431,Neuro,29,115.25,2024-01-11,False
        11,MRN-7444,Renal,36,116.75,2024-01-12,False
        12,MRN-7457,Cardiac,43,118.25,2024-01-13,False
        13,MRN-7470,Neuro,50,119.75,2024-01-14,False
        14,MRN-7483,Renal,57,121.25,2024-01-15,False
        15,MRN-7496,Cardiac,64,122.75,2024-01-16,False
        16,MRN-7509,Neuro,71,124.25,2024-01-17,False
        17,MRN-7522,Renal,78,125.75,2024-01-18,False
        18,MRN-7535,Cardiac,24,127.25,2024-01-19,False
        19,MRN-7548,Neuro,31,128.75,2024-01-20,False
        20,MRN-7561,Renal,38,130.25,2024-01-21,False
        21,MRN-7574,Cardiac,45,131.75,2024-01-22,False
        22,MRN-7587,Neuro,52,133.25,2024-01-23,False
        23,MRN-7600,Renal,59,134.75,2024-01-24,False
        24,MRN-7613,Cardiac,66,136.25,2024-01-25,False
        25,MRN-7626,Neuro,73,137.75,2024-01-26,False
        26,MRN-7639,Renal,80,139.25,2024-01-27,False
        27,MRN-7652,Cardiac,26,140.75,2024-01-28,False
        28,MRN-7665,Neuro,33,142.25,2024-01-29,False
        29,MRN-7678,Renal,40,143.75,2024-01-30,False
        30,MRN-7691,Cardiac,47,145.25,2024-01-31,False
        31,MRN-7704,Neuro,54,146.75,2024-02-01,False
        32,MRN-7717,Renal,61,148.25,2024-02-02,False
        33,MRN-7730,Cardiac,68,149.75,2024-02-03,False
        34,MRN-7743,Neuro,75,151.25,2024-02-04,True
        35,MRN-7756,Renal,21,152.75,2024-02-05,True
        36,MRN-7769,Cardiac,28,154.25,2024-02-06,True
        37,MRN-7782,Neuro,35,155.75,2024-02-07,True
        38,MRN-7795,Renal,42,157.25,2024-02-08,True
        39,MRN-7808,Cardiac,49,158.75,2024-02-09,True
        40,MRN-7821,Neuro,56,160.25,2024-02-10,True
        41,MRN-7834,Renal,63,161.75,2024-02-11,True
        42,MRN-7847,Cardiac,70,163.25,2024-02-12,True
        43,MRN-7860,Neuro,77,164.75,2024-02-13,True
        44,MRN-7873,Renal,23,166.25,2024-02-14,True
        45,MRN-7886,Cardiac,30,167.75,2024-02-15,True
        46,MRN-7899,Neuro,37,169.25,2024-02-16,True
        47,MRN-7912,Renal,44,170.75,2024-02-17,True
        48,MRN-7925,Cardiac,51,172.25,2024-02-18,True
        49,MRN-7938,Neuro,58,173.75,2024-02-19,True
        50,MRN-7951,Renal,65,175.25,2024-02-20,True
        51,MRN-7964,Cardiac,72,176.75,2024-02-21,True
        52,MRN-7977,Neuro,79,178.25,2024-02-22,True
        53,MRN-7990,Renal,25,179.75,2024-02-23,True
        54,MRN-8003,Cardiac,32,181.25,2024-02-24,True
        55,MRN-8016,Neuro,39,182.75,2024-02-25,True
        56,MRN-8029,Renal,46,184.25,2024-02-26,True
        57,MRN-8042,Cardiac,53,185.75,2024-02-27,True
        58,MRN-8055,Neuro,60,187.25,2024-02-28,True
        59,MRN-8068,Renal,67,188.75,2024-02-29,True
      sha256: e96c333c43b5132e7d44ec6ad9b6a5c113edb365cc2eda7ea8b65a3aef82704d
  - text: Printed.
  ending: done
- prompt: Plot the cost.
  model: scripted
  id: 5bedef7b
  follows: 86b57635
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          import matplotlib.pyplot as plt
          plt.plot(visits.cost);
      status: ok
      result: '[Plot shown to the user]'
  - text: It rises.
  ending: done
- prompt: Write it up.
  model: scripted
  id: 0d49f326
  follows: 5bedef7b
  replies:
  - calls:
    - tool: Read
      arguments:
        file_path: notes.txt
      status: ok
      result: "1\tCosts are in euros."
  - calls:
    - tool: Write
      arguments:
        file_path: report.md
        content: |
          # Costs
          Renal is dear.
      status: ok
      result: Created report.md.
  - calls:
    - tool: Edit
      arguments:
        file_path: report.md
        old_string: dear
        new_string: dearest
      status: ok
      result: Updated report.md.
  - calls:
    - tool: Glob
      arguments:
        pattern: '*.md'
      status: ok
      result: report.md
  - calls:
    - tool: Grep
      arguments:
        pattern: euros
        glob: '*.txt'
      status: ok
      result: notes.txt:1:Costs are in euros.
  - calls:
    - tool: Bash
      arguments:
        command: echo written
      status: ok
      result: written
  - calls:
    - tool: WebFetch
      arguments:
        url: http://127.0.0.1/
      status: denied
      result: Denied, and not run. The policy for net tools (from /home/settings.json) forbids it.
  - text: It is in report.md.
  ending: done
