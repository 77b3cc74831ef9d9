# For images and volumes: ADMM with several dual steps, which is also lpgd_lpgd before training.
_target_: proxlab.solvers.tv.image_admm.ImageADMM
depth: ${depth}
default_depth: 20
penalty: null # β over its usual value, which follows each image's mu; null tunes it
relaxation: null # between 0 and 2; null is 1.8 for one dual step, and 1.6 for more
inner_depth: 12 # dual steps for each pair of cosine transforms
