# Scores this bundle on one split of the manifests, through the analyzer that the node runs.
# With --run_id calibrate it instead fits models/calibration.json, always on val.
bundle_root: {_target_: scripts.location.bundle_root}
dataset_dir: data
manifests: null  # those of manifest.csv, volumes.csv and slices.csv that exist
source_sequences: {nickparvar/cheng: T1c, gbm: T1c}
exclude_sources: [bohaju/brats]
split: val
disturb: true
output_dir: runs/evaluation
device_name: auto
runtime: auto
cleared_share: 0.95
unsuspected_share: 0.98

entries:
  _target_: scripts.datasets.manifest.read_manifests
  dataset_dir: "@dataset_dir"
  manifests: "@manifests"
  source_sequences: "@source_sequences"
  exclude_sources: "@exclude_sources"
device: {_target_: scripts.hardware.choose_device, name: "@device_name"}
classes: {_target_: scripts.labels.read_classes, bundle_root: "@bundle_root"}
network_def: {_target_: scripts.networks.deployed.BrainTumorNet, classes: "@classes"}
networks:
  _target_: scripts.analysis.networks.Networks
  network: "@network_def"
  weights: $@bundle_root + '/models/model.pt'
  device: "@device"
  runtime: "@runtime"
calibration_file: $@bundle_root + '/models/calibration.json'
calibration: {_target_: scripts.analysis.calibration.read_calibration, path: "@calibration_file"}
analyzer: {_target_: scripts.analysis.analyzer.Analyzer, networks: "@networks", calibration: "@calibration"}
split_entries: {_target_: scripts.datasets.entry.of_splits, entries: "@entries", splits: "@split"}

report:
  _target_: scripts.evaluation.report.write_report
  calibration: "@calibration"
  bundle: {_target_: scripts.pipeline.provenance.describe_bundle, bundle_root: "@bundle_root"}
  split: "@split"
  output_dir: "@output_dir"
  measures: {_target_: scripts.evaluation.measure.measure, analyzer: "@analyzer", entries: "@split_entries", perturb: "@disturb"}
  placements: {_target_: scripts.evaluation.placement.measure_placements, analyzer: "@analyzer", entries: "@split_entries"}

calibration_fit:
  _target_: scripts.evaluation.calibrate.calibrate_bundle
  cleared_fraction: "@cleared_share"
  unsuspected_fraction: "@unsuspected_share"
  path: "@calibration_file"
  networks: "@networks"
  entries: {_target_: scripts.datasets.entry.of_splits, entries: "@entries", splits: val}

run:
  - {_target_: scripts.errors.show_plainly}
  - "@report"
calibrate:
  - {_target_: scripts.errors.show_plainly}
  - "@calibration_fit"
