model:
  grader: sim:grader
  optimizer: sim:optimizer
  target: sim:target
