model:
  optimizer: sim:optimizer
  target: sim:target
