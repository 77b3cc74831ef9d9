defaults:
  - _self_
  - data: simulated
  - solver: lpgd_taut
  - optional pairing: ${data}_${solver} # a solver may have a class of its own for a data set
  - trainer: default
  - logger: wandb
  - experiment: null

lam: 0.1 # the TV weight, as a fraction of λmax
depth: ${oc.select:solver.default_depth,40} # layers of a network, or an algorithm's iteration limit
seed: 0 # seeds training and, unless data.seed is set, the data
model: null # weights to start from
train: true # false only evaluates
split: test # the split to trace; val never reads the test split
save_estimate: false # write the last step's output on that split to estimate.npy
probes: {} # NAME: {_target_: function of (solver, data)}, saved as tables/NAME.csv
out: null # the run's or the sweep's folder; null is a new one under outputs/
overwrite: false # start again, replacing the run files in `out`
