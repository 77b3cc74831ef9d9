# @package solver
defaults: [images_lpgd_lpgd, _self_]

layers: plain
