format: codeagent.recording
version: 2
turns:
- prompt: What is the mean body mass of each species in @survey.db?
  model: SmolLM3-3B-Q4_0
  id: f8150a26
  attached:
  - tool: DescribeData
    arguments:
      name: survey.db
    status: ok
    figures: 1 'survey.db' 'penguins' 'species' 'TEXT' 'penguins' 'island' 'TEXT' 'penguins' 'bill_length_mm' 'REAL' 'penguins' 'bill_depth_mm' 'REAL' 'penguins' 'flipper_length_mm' 'REAL' 'penguins' 'body_mass_g' 'REAL' 'penguins' 'sex' 'TEXT' 'penguins' 'year' 'INTEGER'
  replies:
  - calls:
    - tool: Query
      arguments:
        sql: SELECT species, AVG(body_mass_g) AS mean_body_mass FROM penguins GROUP BY species
      status: ok
      result: |-
        3 rows x 2 columns: species, mean_body_mass
        "Adelie", 3700.662252
        "Chinstrap", 3733.088235
        "Gentoo", 5076.01626
  - text: |-
      The mean body mass for each species in @survey.db is:
      - Adelie: 3700.66
      - Chinstrap: 3733.09
      - Gentoo: 5076.02
  ending: done
- prompt: How many penguins in survey.db are on each island?
  model: SmolLM3-3B-Q4_0
  id: c0e2a680
  follows: f8150a26
  replies:
  - calls:
    - tool: Query
      arguments:
        sql: SELECT island, COUNT(*) AS num_penguins FROM penguins GROUP BY island
      status: ok
      result: |-
        3 rows x 2 columns: island, num_penguins
        "Biscoe", 168
        "Dream", 124
        "Torgersen", 52
  - text: |-
      The number of penguins on each island in @survey.db is:
      - Biscoe: 168
      - Dream: 124
      - Torgersen: 52
  ending: done
