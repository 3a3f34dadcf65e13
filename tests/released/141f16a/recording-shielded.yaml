format: codeagent.recording
version: 1
turns:
- prompt: Which ward costs the most?
  model: scripted
  id: c9e73387
  replies:
  - calls:
    - tool: DescribeData
      arguments:
        name: visits
      status: ok
      result: |-
        visits: 60 rows x 5 columns. Its rows are protected.
        Columns:
        - mrn (text, identifier): 0 missing; 60 distinct
        - ward (text, quasi-identifier): 0 missing; 3 distinct; 'Cardiac' in 20 rows, 'Neuro' in 20 rows, 'Renal' in 20 rows
        - age (number, quasi-identifier): 0 missing; range 24 to 76; mean 49.6
        - cost (number, measure): 0 missing; range 106.2 to 182.8; mean 144.5
        - admitted (date, quasi-identifier): 0 without a date; years 2024 to 2024
        A range leaves out the 4 lowest and highest values.
  - calls:
    - tool: Aggregate
      arguments:
        name: visits
        column: cost
        by:
        - ward
      status: ok
      result: |-
        ward | count | mean | std | median
        Cardiac | 20 | 143 | 26.62 | 143
        Neuro | 20 | 144.5 | 26.62 | 144.5
        Renal | 20 | 146 | 26.62 | 146
  - calls:
    - tool: RunPython
      arguments:
        code: visits.head()
      status: ok
      result: |-
        DataFrame, 5 rows x 5 columns
        mrn | ward | age | cost | admitted
        [withheld: rows of visits]
        [The Shield withheld protected data. The user saw it in full. Do not try to print it another way. Print counts and statistics: up to 60 labelled groups, none of them small.]
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          mean = visits.cost.mean()
          print(round(mean, 1))
      status: ok
      result: '144.5'
  - text: Renal does.
  ending: done
