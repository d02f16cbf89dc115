# Stage 2, an overlay of train.yaml: train MPFAN to name what the detector in initial_weights finds.
output_dir: runs/classifier
initial_weights: runs/detector/models/model.pt
part: classifier
epochs: 8
learning_rate: 0.002
mining: 0
false_alarm_share: 0.12
shares:  # from volumes, from single pictures
  glioma: [14, 24]
  meningioma: [8, 24]
  pituitary: [8, 16]
  no_tumor: [14, 8]
  other: [8, 16]
details: {false_alarm_share: "@false_alarm_share", shares: "@shares"}
loss: {_target_: torch.nn.CrossEntropyLoss, label_smoothing: 0.05}

classes: {_target_: scripts.training.classes.listed_classes, entries: "@train::entries"}
finder:
  _target_: scripts.training.classifier_data.CandidateFinder
  network: "@loaded_network"
  device: "@device"
  false_alarm_fraction: "@false_alarm_share"
train::slice_cache::unmasked_pictures: true
train::dataset:
  _target_: scripts.training.classifier_data.CandidateBatches
  data: $@finder.find(@train::slice_cache)
  classes: "@classes"
  proportions: "@shares"
  batch_size: "@batch_size"
  batches: "@batches_per_epoch"
validate::slice_cache::unmasked_pictures: true
validate::dataset:
  _target_: scripts.training.classifier_data.PlainCandidateBatches
  data: $@finder.find(@validate::slice_cache)
  classes: "@classes"
  batch_size: "@batch_size"
validate::key_metric:
  val_accuracy:
    _target_: ignite.metrics.Accuracy
    output_transform: {_target_: monai.handlers.from_engine, keys: [pred, label]}

writer::unchanged_detector: "@weights"
trained_classes:
  _target_: scripts.training.classes.validated_classes
  classes: "@classes"
  classifier: "@network"
  batches: "@validate::dataset"
