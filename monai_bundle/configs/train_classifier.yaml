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
loss: {_target_: torch.nn.CrossEntropyLoss, label_smoothing: 0.05}

detector: $@loaded_network.detector
train::dataset:
  _target_: scripts.training.classifier_data.CandidateBatches
  bank:
    _target_: scripts.training.classifier_data.candidates
    bank: "@train::bank"
    detector: "@detector"
    device: "@device"
    false_alarm_share: "@false_alarm_share"
  shares: "@shares"
  batch_size: "@batch_size"
  batches: "@batches_per_epoch"
validate::dataset:
  _target_: scripts.training.classifier_data.PlainCandidateBatches
  bank:
    _target_: scripts.training.classifier_data.candidates
    bank: "@validate::bank"
    detector: "@detector"
    device: "@device"
    false_alarm_share: "@false_alarm_share"
  batch_size: "@batch_size"
validate::key_metric:
  val_accuracy:
    _target_: ignite.metrics.Accuracy
    output_transform: {_target_: scripts.training.classifier_data.predictions, _mode_: callable}
