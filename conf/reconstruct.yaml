sinogram: ??? # .npy, TIFF or PNG (or a folder or pattern of them), HDF5, MRC or .mat
out: ??? # .npy, .tif or .nii[.gz]
method: null # typed as solver=; null is the model's, or auto without one
model: null # general, ellipses, chest, htc or a path
adapt: false # fine-tunes the model on this scan, and saves it as OUT.ckpt
angles: null # degrees: a list, a file, FILE:NAME, "FIRST:LAST" or names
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
layout: null # sinograms, projections, transposed, or an order such as bins-views-slices
dataset: null # the scan's array in an HDF5 or MATLAB file; null takes the only one that fits
rows: null # "A:B", with B excluded; the quotes stop YAML from reading it as a number
bin: 1 # averages this many bins, and as many rows
drop: null # views to leave out, as in [0, 7, "20:25"]
tilt_axis: null # vertical or horizontal, in a projection
corrections: true # air level and tilt, zingers, dead columns and blocked views
rings: true # false leaves stripes in
negative: null # whether values may be below 0; null chooses on held-out views
weight: null # tv's; null chooses it on held-out views
window: null # fbp's filter; null is hann
cutoff: null # where it ends; null is the detector's highest frequency
depth: null # the iteration limit
max_misfit: null # a misfit up to this share of the signal is not questioned
overwrite: false
