format: codeagent.recording
version: 2
turns:
- prompt: What is the mean sbp in each arm of patients?
  model: SmolLM3-3B-Q4_0
  id: bf73ad53
  attached:
  - tool: DescribeData
    arguments:
      name: patients
    status: ok
    figures: 400 7 'AAA-9999999' 400 'Aa Aa' 400 2024 12 28 'Osaka' 150 'Boston' 130 'Leeds' 120 'treatment' 210 'placebo' 190 30 89 96 166 4 9 5
  replies:
  - calls:
    - tool: Query
      arguments:
        sql: SELECT arm, avg(sbp) AS mean_sbp FROM patients GROUP BY arm ORDER BY mean_sbp DESC
        source: patients
      status: ok
      result: |-
        2 rows x 2 columns: arm, mean_sbp
        "placebo", 138.1185567
        "treatment", 129.2330097
  - text: |-
      The mean sbp in each arm of patients is:
      - Placebo arm: 138.12
      - Treatment arm: 129.23
  ending: done
- prompt: Use RunPython and matplotlib to draw a histogram of sbp in patients.
  model: SmolLM3-3B-Q4_0
  id: 11df3225
  follows: bf73ad53
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          import matplotlib.pyplot as plt
          import pandas as pd
          plt.figure(figsize=(10, 6))
          plt.hist(patients['sbp'], bins=30, edgecolor='black')
          plt.title('Histogram of Systolic Blood Pressure in Patients')
          plt.xlabel('Systolic Blood Pressure (mmHg)')
          plt.ylabel('Frequency')
          plt.show()
      status: ok
  - text: The histogram of sbp in patients is shown above.
  ending: done
