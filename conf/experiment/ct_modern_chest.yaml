# @package _global_
# ct_modern on the chest collections in data.path, without the patients that train_chest leaves out.
defaults:
  - train_chest
  - ct_modern
  - override /data: ct_images
  - _self_

data:
  test_share: 0.2
solver:
  training:
    steps: 500
