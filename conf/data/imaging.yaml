_target_: proxlab.data.imaging.own.OwnImaging
operator:
  _target_: ??? # your class, or a function that returns the operator; its arguments go beside this
noise: 0.01 # its standard deviation over ‖A‖, for images within [0, 1]
path: null # a folder of pictures, or an .npy of images; null generates them
size: 128
channels: 1 # 3 is colour
complex: false # true gives real images a smooth phase
n_val: 16
n_test: 16
seed: ${seed}
