format: codeagent.recording
version: 1
turns:
- prompt: Run a
  model: scripted
  id: 349d312f
  replies:
  - calls:
    - tool: ReadNotebook
      arguments: {}
      status: ok
      result: |-
        The notebook has 4 cells. The user is at cell 1.
        --- cell 1, id a (code) ---
        print(len(birds))
        display(birds)
        birds.groupby('kind').grams.mean()
        --- cell 2, id b (code) ---
        birds.grams.plot(title='Weights')
        --- cell 3, id c (code) ---
        fig, ax = plt.subplots()
        ax.hist(birds.grams)
        birds.describe()
        --- cell 4, id d (code) ---
        from IPython.display import Markdown
        display(Markdown('**Gulls**'), birds.head(2))
        birds['wings']
  - calls:
    - tool: RunCell
      arguments:
        cell_id: a
      status: ok
      result: |-
        80
        DataFrame, 80 rows x 2 columns
        kind | grams
        gull | 0.0
        tern | 1.428571
        gull | 2.857143
        tern | 4.285714
        gull | 5.714286
        tern | 7.142857
        gull | 8.571429
        tern | 10.0
        gull | 11.428571
        tern | 12.857143
        (70 more rows not shown)
        Series, 2 rows x 1 column
        kind (index) | grams
        gull | 55.714286
        tern | 57.142857
  - text: Ran a.
  ending: done
- prompt: Run b
  model: scripted
  id: d8f2e26d
  follows: 349d312f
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
  id: 0685a059
  follows: d8f2e26d
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: c
      status: ok
      result: |-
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
        [Plot shown to the user]
  - text: Ran c.
  ending: done
- prompt: Run d
  model: scripted
  id: 46824f01
  follows: 0685a059
  replies:
  - calls:
    - tool: RunCell
      arguments:
        cell_id: d
      status: error
      result: |-
        [Markdown shown to the user]
        **Gulls**
        DataFrame, 2 rows x 2 columns
        kind | grams
        gull | 0.0
        tern | 1.428571
        Line 3: birds['wings']
        KeyError: 'wings'
        Hint: The columns of birds are: kind, grams.
        Changes made before the error remain. Call RunPython again now, with corrected code.
  - text: Ran d.
  ending: done
