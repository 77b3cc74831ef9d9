_target_: proxlab.data.imaging.htc.Helsinki
path: null # the challenge's files; null scores generated discs
discs: others # tb, tc and td; or one of them, ta, solid_disc or test. ta always validates
arc: 60 # degrees, of the scored scans; training draws its own
start: 0 # the arc's first angle on a teaching disc
starts: 1 # this many arcs of each, evenly around the circle
n_val: 8 # generated discs
n_test: 8
seed: ${seed}
