# An overlay of train.yaml: train the network for small enhancing lesions. The other networks stay as they are.
output_dir: runs/small_lesions
initial_weights: $@bundle_root + '/models/model.pt'
part: small_lesions
epochs: 20
batch_size: 96
learning_rate: 0.004
mining: 16
shares:
  series: 46
  pictures: 32
  stripped_series: 13
  without_contrast: 8
loss: {_target_: scripts.training.small_lesion_data.SmallLesionLoss}
errors: {_target_: scripts.training.small_lesion_data.crop_errors, _mode_: callable}

hosts: {_target_: scripts.training.small_lesion_data.host_entries, entries: "@train::entries"}
train::slice_cache::entries: "@hosts"
train::slice_cache::reslice: false  # on a blurred section, a pasted lesion would stand out by its sharpness
train::dataset::_target_: scripts.training.small_lesion_data.SmallLesionBatches
validate::slice_cache: []  # evaluate.yaml measures this network, with placed lesions
writer::unchanged_detector: "@weights"
