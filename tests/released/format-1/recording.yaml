format: codeagent.recording
version: 1
turns:
- prompt: Add up @numbers.
  model: a-test-script
  id: 1a2b3c4d
  cell: first
  attached:
  - tool: DescribeData
    arguments:
      name: numbers
    status: ok
    result: |-
      numbers: list, 3 items
      [1, 2, 3]
  replies:
  - calls:
    - tool: RunPython
      arguments:
        code: sum(numbers)
      status: ok
      result: '6'
  - text: The total is 6.
  ending: done
