sinogram: ??? # .npy, TIFF (or a folder of them) or Data Exchange HDF5
out: ??? # .npy, .tif or .nii[.gz]
method: null # typed as solver=; null is the model's, or tv without one
model: null # ellipses, chest or a path
angles: null # degrees: a list, a file or FIRST:LAST
center: null # in bins from 0; null finds it
size: null # null makes a pixel as wide as a bin
detector: width # or diagonal
pixel_size: null # null gives attenuation per pixel
flat: null
dark: null
input: null # counts or line_integrals
layout: null # sinograms, projections or transposed
weight: null # tv's; null chooses it on held-out views
depth: null # the iteration limit
max_misfit: 0.03 # of the signal
overwrite: false
