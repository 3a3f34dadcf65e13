format: codeagent.recording
version: 2
turns:
- prompt: What is the mean sbp in each arm of patients?
  model: SmolLM3-3B-Q4_0
  id: 8ae1536f
  replies:
  - calls:
    - tool: Query
      arguments:
        sql: SELECT arm, AVG(sbp) AS mean_sbp FROM patients GROUP BY arm
        source: patients
      status: ok
      result: |-
        2 rows x 2 columns: arm, mean_sbp
        "placebo", 138.1185567
        "treatment", 129.2330097
  - text: The mean sbp for patients in the placebo arm is 138.12, and for the treatment arm is 129.23.
  ending: done
- prompt: Use RunPython and matplotlib to draw a histogram of sbp in patients.
  model: SmolLM3-3B-Q4_0
  id: df56e336
  follows: 8ae1536f
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: |-
          import matplotlib.pyplot as plt
          import pandas as pd
          sbp = patients['sbp'].to_numpy()
          plt.hist(sbp, bins=20, alpha=0.7, color='blue', edgecolor='black', label='SBP Distribution')
          plt.xlabel('SBP (mmHg)')
          plt.ylabel('Frequency')
          plt.title('Histogram of SBP in Patients')
          plt.legend()
          plt.show()
      status: ok
      result: |-
        It ran without error.
        - sbp: numpy ndarray
        It showed a picture. You cannot see that, so do not describe it.
        The Shield withheld the output, which the user saw. Get figures from Query or Stats, or write {{name}} in your reply to show the user a variable.
  - text: The histogram of sbp in patients is available as a figure variable. If you need to see it, you can assign it to a variable like `sbp_hist` and then describe it. However, since I cannot display images, I will refer to the variable name instead.
  ending: done
