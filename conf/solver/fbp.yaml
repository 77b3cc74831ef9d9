_target_: proxlab.solvers.ct.fbp.FBP
depth: ${depth}
default_depth: 1
window: hann # ramp, shepp_logan or cosine
cutoff: 1.0 # of the detector's Nyquist frequency; null tunes it
