_target_: own.BlurredSteps
lam: ${lam}
width: 5
seed: ${seed}
