# @package solver
_target_: proxlab.solvers.tv.image_admm.ImageADMM
default_depth: 100
start: zero # no effect: the first step is a damped inverse of the blur
penalty: null # β over its usual value, which follows each image's mu; null tunes it
relaxation: null # between 0 and 2; null is 1.8 for one dual step, and 1.6 for more
inner_depth: 1 # dual steps for each pair of cosine transforms; 1 is plain ADMM
