# An overlay of train.yaml: a short fine-tuning on the two sample heads, to show the steps. The result is of no use,
# as it is trained and calibrated on the same two heads.
dataset_dir: sample_dicom
output_dir: runs/sample
bundle_name: Demonstration, fitted to two heads
initial_weights: $@bundle_root + '/models/model.pt'
val_splits: [train]
epochs: 2
batches_per_epoch: 20
batch_size: 16
learning_rate: 0.0001
val_interval: 1
