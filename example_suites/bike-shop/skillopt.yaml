# Sized for the embedded model: pytest --skillopt-train example_suites/bike-shop --skillopt-target local
model:
  target_max_tokens: 32
  score_cut_off: true
