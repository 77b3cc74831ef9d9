sinogram: ??? # .npy, TIFF (or a folder or pattern of them) or Data Exchange HDF5
out: ??? # .npy, .tif or .nii[.gz]
method: null # typed as solver=; null is the model's, or tv without one
model: null # ellipses, chest or a path
angles: null # degrees: a list, a file or FIRST:LAST
center: null # in bins from 0; null finds it
size: null # null makes a pixel as wide as a bin
detector: width # or diagonal
pixel_size: null # null gives attenuation per pixel
beam: null # parallel or fan; null is a fan if its distances are known
source_distance: null # from the source to the axis
detector_distance: null # from the source to the detector
bin_size: null # a bin's width, in the same unit
flat: null
dark: null
input: null # counts or line_integrals
layout: null # sinograms, projections or transposed
corrections: true # air level and tilt, zingers, dead columns and blocked views
rings: true # false leaves stripes in
negative: null # whether values may be below 0; null chooses on held-out views
weight: null # tv's; null chooses it on held-out views
window: null # fbp's filter; null is hann
cutoff: null # where it ends; null is the detector's highest frequency
depth: null # the iteration limit
max_misfit: null # a misfit up to this share of the signal is not questioned
overwrite: false
