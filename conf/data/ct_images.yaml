_target_: proxlab.data.imaging.ct_images.CTImages
path: ??? # an .npz, or a folder of DICOM, NIfTI or picture files, which may lie in tar or zip archives
n_train: null # images for training and validation, rounded up to whole patients; null uses test_share
val_share: 0.2
test_share: 0.2
exclude: [] # patients to leave out
patient_by: null # id, study, top_folder, folder or file; needed only where the files leave it in doubt
hounsfield_offset: null # likewise, for NIfTI and pictures: the value of water, or none for plain attenuation
augment: true
size: 128 # an .npz keeps its own size
simulate: false # true ignores an .npz's `sinogram`
views: null # null is that of `sinogram`, or else 30
source_distance: null # from a fan beam's source to the axis, in image widths; null is a parallel beam
arc: null # degrees that the views cover; null is 180, or 360 for a fan
noise: null # null is that of `sinogram`, or else 0.015
photons: null # in a ray through air; a number gives Poisson noise in place of `noise`
seed: ${seed}
