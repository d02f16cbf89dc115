# An overlay of train.yaml for the papers' task, the class of a whole picture. Add mpfan.yaml or pcnn.yaml after it.
# The last epoch is scored on test_split, and output_dir gets figures.json and the weights. See docs/papers.md.
test_split: test
optimizer_name: adam
weight_decay: 0
anneal: false
augment: false
label_smoothing: 0
guided: false
mirror_at_test: false
val_interval: 1
details: {split_column: "@split_column", augment: "@augment", label_smoothing: "@label_smoothing", guided: "@guided"}

part: ""
mining: 0
weights: "@initial_weights"
entries: {_target_: scripts.papers.pictures.only_pictures, entries: "@listed"}
test_entries: {_target_: scripts.datasets.entry.of_splits, entries: "@entries", splits: "@test_split"}
classes: {_target_: scripts.papers.pictures.class_list, entries: "@entries", train_splits: "@train_splits"}
reader: {_target_: scripts.papers.pictures.PictureReader, classes: "@classes", pixels: "@pixels", preprocessing: "@preprocessing"}
paper_network: {_target_: scripts.training.weights.load_matching, network: "@network_def", weights: "@weights"}
loaded_network: {_target_: scripts.papers.loss.with_guidance, network: "@paper_network", classes: $len(@classes), guided: "@guided"}
loss: {_target_: scripts.papers.loss.PictureLoss, label_smoothing: "@label_smoothing"}

train::dataset: $@reader.read(@train::entries)
train::dataloader:
  _target_: scripts.papers.pictures.shuffled_batches
  dataset: "@train::dataset"
  batch_size: "@batch_size"
  augmented: "@augment"
  seed: "@seed"
  workers: "@workers"
validate::dataset: $@reader.read(@validate::entries)
validate::dataloader: {_target_: scripts.papers.pictures.ordered_batches, dataset: "@validate::dataset"}
validate::key_metric:
  val_accuracy:
    _target_: ignite.metrics.Accuracy
    output_transform: {_target_: scripts.papers.scores.predictions, _mode_: callable}

writer:
  _target_: scripts.training.export.check_output
  _requires_: "@test_entries"
  bundle_root: "@bundle_root"
  output_dir: "@output_dir"
finish:
  _target_: scripts.papers.scores.write_results
  network: "@paper_network"
  batches: {_target_: scripts.papers.pictures.ordered_batches, dataset: $@reader.read(@test_entries)}
  classes: "@classes"
  mirrored: "@mirror_at_test"
  record: "@record"
  output_dir: "@output_dir"
