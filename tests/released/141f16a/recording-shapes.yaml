format: codeagent.recording
version: 1
turns:
- prompt: DescribeData frame
  model: scripted
  id: 3f3d80f5
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: frame
      status: ok
      result: |-
        frame: pandas DataFrame, 80 rows x 8 columns
        Columns:
        - weight (kg) (float64): 9 missing; 50.0 to 61.285714, mean 55.633803
        - '2020' (int64): 0 to 6241, mean 2093.5
        - ward (str): 1 missing; A, east (27), 'B | west' (26), it's (26)
        - code (str): 20 distinct, most often c1 (16), c0 (15), c2 (15), c3 (2), c4 (2)
        - ok (bool): False (60), True (20)
        - at (datetime64[us, UTC]): 2024-01-01 00:00:00+00:00 to 2024-01-24 01:00:00+00:00
        - kind (category): x (40), y (40)
        - small (float32): 0.0 to 26.333334, mean 13.166666
        First rows:
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython frame
  model: scripted
  id: 237afa99
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: frame
      status: ok
      result: |-
        DataFrame, 80 rows x 8 columns
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        50.714286 | 25 | it's | c5 | False | 2024-01-02 11:00:00+00:00 | y | 1.666667
        50.857143 | 36 | A, east | c6 | False | 2024-01-02 18:00:00+00:00 | x | 2.0
        51.0 | 49 | null | c7 | False | 2024-01-03 01:00:00+00:00 | y | 2.333333
        51.142857 | 64 | it's | c8 | True | 2024-01-03 08:00:00+00:00 | x | 2.666667
        51.285714 | 81 | A, east | c9 | False | 2024-01-03 15:00:00+00:00 | y | 3.0
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData shuffled
  model: scripted
  id: 58fde2f8
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: shuffled
      status: ok
      result: |-
        shuffled: pandas DataFrame, 80 rows x 8 columns
        Columns:
        - weight (kg) (float64): 9 missing; 50.0 to 61.285714, mean 55.633803
        - '2020' (int64): 0 to 6241, mean 2093.5
        - ward (str): 1 missing; A, east (27), 'B | west' (26), it's (26)
        - code (str): 20 distinct, most often c1 (16), c0 (15), c2 (15), c3 (2), c4 (2)
        - ok (bool): False (60), True (20)
        - at (datetime64[us, UTC]): 2024-01-01 00:00:00+00:00 to 2024-01-24 01:00:00+00:00
        - kind (category): x (40), y (40)
        - small (float32): 0.0 to 26.333334, mean 13.166666
        First rows:
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython shuffled
  model: scripted
  id: 8ca930ae
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: shuffled
      status: ok
      result: |-
        DataFrame, 80 rows x 8 columns
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        50.714286 | 25 | it's | c5 | False | 2024-01-02 11:00:00+00:00 | y | 1.666667
        50.857143 | 36 | A, east | c6 | False | 2024-01-02 18:00:00+00:00 | x | 2.0
        51.0 | 49 | null | c7 | False | 2024-01-03 01:00:00+00:00 | y | 2.333333
        51.142857 | 64 | it's | c8 | True | 2024-01-03 08:00:00+00:00 | x | 2.666667
        51.285714 | 81 | A, east | c9 | False | 2024-01-03 15:00:00+00:00 | y | 3.0
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData renamed
  model: scripted
  id: 0203f24f
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: renamed
      status: ok
      result: |-
        renamed: pandas DataFrame, 80 rows x 8 columns
        Columns:
        - weight (kg) (float64): 9 missing; 50.0 to 61.285714, mean 55.633803
        - '2020' (int64): 0 to 6241, mean 2093.5
        - ward (str): 1 missing; A, east (27), 'B | west' (26), it's (26)
        - code (str): 20 distinct, most often c1 (16), c0 (15), c2 (15), c3 (2), c4 (2)
        - ok (bool): False (60), True (20)
        - at (datetime64[us, UTC]): 2024-01-01 00:00:00+00:00 to 2024-01-24 01:00:00+00:00
        - kind (category): x (40), y (40)
        - small (float32): 0.0 to 26.333334, mean 13.166666
        First rows:
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython renamed
  model: scripted
  id: 03759fa2
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: renamed
      status: ok
      result: |-
        DataFrame, 80 rows x 8 columns
        weight (kg) | '2020' | ward | code | ok | at | kind | small
        50.0 | 0 | A, east | c0 | True | 2024-01-01 00:00:00+00:00 | x | 0.0
        50.142857 | 1 | 'B | west' | c1 | False | 2024-01-01 07:00:00+00:00 | y | 0.333333
        50.285714 | 4 | it's | c2 | False | 2024-01-01 14:00:00+00:00 | x | 0.666667
        50.428571 | 9 | A, east | c3 | False | 2024-01-01 21:00:00+00:00 | y | 1.0
        null | 16 | 'B | west' | c4 | True | 2024-01-02 04:00:00+00:00 | x | 1.333333
        50.714286 | 25 | it's | c5 | False | 2024-01-02 11:00:00+00:00 | y | 1.666667
        50.857143 | 36 | A, east | c6 | False | 2024-01-02 18:00:00+00:00 | x | 2.0
        51.0 | 49 | null | c7 | False | 2024-01-03 01:00:00+00:00 | y | 2.333333
        51.142857 | 64 | it's | c8 | True | 2024-01-03 08:00:00+00:00 | x | 2.666667
        51.285714 | 81 | A, east | c9 | False | 2024-01-03 15:00:00+00:00 | y | 3.0
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData grouped
  model: scripted
  id: 507b1273
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: grouped
      status: ok
      result: |-
        grouped: pandas DataFrame, 3 rows x 2 columns
        Columns:
        - ('2020', 'mean') (float64): 1976.0 to 2133.0, mean 2080.333333
        - ('2020', 'max') (int64): 5776 to 6241, mean 6033.666667
        First rows:
        kind (index) | ok (index) | ('2020', 'mean') | ('2020', 'max')
        x | False | 2132.0 | 6084
        x | True | 1976.0 | 5776
        y | False | 2133.0 | 6241
  - text: Seen.
  ending: done
- prompt: RunPython grouped
  model: scripted
  id: 79a721bf
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: grouped
      status: ok
      result: |-
        DataFrame, 3 rows x 2 columns
        kind (index) | ok (index) | ('2020', 'mean') | ('2020', 'max')
        x | False | 2132.0 | 6084
        x | True | 1976.0 | 5776
        y | False | 2133.0 | 6241
  - text: Seen.
  ending: done
- prompt: DescribeData series
  model: scripted
  id: 9e088220
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: series
      status: ok
      result: |-
        series: pandas Series, 80 values
        Columns:
        - weight (kg) (float64): 9 missing; 50.0 to 61.285714, mean 55.633803
        First rows:
        weight (kg)
        50.0
        50.142857
        50.285714
        50.428571
        null
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython series
  model: scripted
  id: f5397f24
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: series
      status: ok
      result: |-
        Series, 80 rows x 1 column
        weight (kg)
        50.0
        50.142857
        50.285714
        50.428571
        null
        50.714286
        50.857143
        51.0
        51.142857
        51.285714
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData polar
  model: scripted
  id: c1e85710
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: polar
      status: ok
      result: |-
        polar: polars DataFrame, 80 rows x 5 columns
        Columns:
        - weight (kg) (Float64): 9 missing; 50.0 to 61.285714, mean 55.633803
        - '2020' (Int64): 0 to 6241, mean 2093.5
        - ward (String): 1 missing; A, east (27), 'B | west' (26), it's (26)
        - code (String): 20 distinct, most often c1 (16), c0 (15), c2 (15), c3 (2), c4 (2)
        - ok (Boolean): False (60), True (20)
        First rows:
        weight (kg) | '2020' | ward | code | ok
        50.0 | 0 | A, east | c0 | True
        50.142857 | 1 | 'B | west' | c1 | False
        50.285714 | 4 | it's | c2 | False
        50.428571 | 9 | A, east | c3 | False
        null | 16 | 'B | west' | c4 | True
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython polar
  model: scripted
  id: a726dc9d
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: polar
      status: ok
      result: |-
        DataFrame, 80 rows x 5 columns
        weight (kg) | '2020' | ward | code | ok
        50.0 | 0 | A, east | c0 | True
        50.142857 | 1 | 'B | west' | c1 | False
        50.285714 | 4 | it's | c2 | False
        50.428571 | 9 | A, east | c3 | False
        null | 16 | 'B | west' | c4 | True
        50.714286 | 25 | it's | c5 | False
        50.857143 | 36 | A, east | c6 | False
        51.0 | 49 | null | c7 | False
        51.142857 | 64 | it's | c8 | True
        51.285714 | 81 | A, east | c9 | False
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData arrow
  model: scripted
  id: a35d9c0f
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: arrow
      status: ok
      result: |-
        arrow: pyarrow Table, 80 rows x 5 columns
        Columns:
        - weight (kg) (double): 9 missing; 50.0 to 61.285714, mean 55.633803
        - '2020' (int64): 0 to 6241, mean 2093.5
        - ward (string): 1 missing; A, east (27), 'B | west' (26), it's (26)
        - code (string): 20 distinct, most often c1 (16), c0 (15), c2 (15), c3 (2), c4 (2)
        - ok (bool): False (60), True (20)
        First rows:
        weight (kg) | '2020' | ward | code | ok
        50.0 | 0 | A, east | c0 | True
        50.142857 | 1 | 'B | west' | c1 | False
        50.285714 | 4 | it's | c2 | False
        50.428571 | 9 | A, east | c3 | False
        null | 16 | 'B | west' | c4 | True
        (75 more rows not shown)
  - text: Seen.
  ending: done
- prompt: RunPython arrow
  model: scripted
  id: b545aa14
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: arrow
      status: ok
      result: |-
        Table, 80 rows x 5 columns
        weight (kg) | '2020' | ward | code | ok
        50.0 | 0 | A, east | c0 | True
        50.142857 | 1 | 'B | west' | c1 | False
        50.285714 | 4 | it's | c2 | False
        50.428571 | 9 | A, east | c3 | False
        null | 16 | 'B | west' | c4 | True
        50.714286 | 25 | it's | c5 | False
        50.857143 | 36 | A, east | c6 | False
        51.0 | 49 | null | c7 | False
        51.142857 | 64 | it's | c8 | True
        51.285714 | 81 | A, east | c9 | False
        (70 more rows not shown)
  - text: Seen.
  ending: done
- prompt: DescribeData array
  model: scripted
  id: 75b73475
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: array
      status: ok
      result: |-
        array: numpy ndarray, shape (2, 3), float64
        [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]
  - text: Seen.
  ending: done
- prompt: RunPython array
  model: scripted
  id: 885430b0
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: array
      status: ok
      result: |-
        array([[0., 1., 2.],
               [3., 4., 5.]])
  - text: Seen.
  ending: done
- prompt: DescribeData names
  model: scripted
  id: 0783e5c4
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: names
      status: ok
      result: |-
        names: list, 2 items
        ['Ada', 'Bo']
  - text: Seen.
  ending: done
- prompt: RunPython names
  model: scripted
  id: 28a737c8
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: names
      status: ok
      result: '[''Ada'', ''Bo'']'
  - text: Seen.
  ending: done
- prompt: DescribeData price
  model: scripted
  id: debf4d11
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: price
      status: ok
      result: |-
        price: int
        100
  - text: Seen.
  ending: done
- prompt: RunPython price
  model: scripted
  id: efca4c5a
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: price
      status: ok
      result: '100'
  - text: Seen.
  ending: done
