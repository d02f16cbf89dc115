# Analyzes every study in dataset_dir, and writes output_dir/results.jsonl. The node takes plain_analyzer from here.
bundle_root: {_target_: scripts.location.bundle_root}
dataset_dir: sample_dicom
output_dir: runs/inference
device_name: auto
runtime: auto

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
bundle: {_target_: scripts.pipeline.provenance.describe_bundle, bundle_root: "@bundle_root"}
assess: {_target_: scripts.analysis.analyzer.Analyzer, networks: "@networks", calibration: "@calibration"}
analyzer: {_target_: scripts.pipeline.analyzer.StudyAnalyzer, assess: "@assess", bundle: "@bundle"}
plain_analyzer: {_target_: scripts.pipeline.analyzer.PlainAnalyzer, analyzer: "@analyzer", try_networks: $@networks.try_all}

dataset: {_target_: scripts.inference.find_studies, dataset_dir: "@dataset_dir"}
inferer: {_target_: scripts.inference.StudyInferer, analyzer: "@analyzer"}
evaluator: {_target_: scripts.inference.StudyEvaluator, dataset: "@dataset", inferer: "@inferer", output_dir: "@output_dir"}
run:
  - {_target_: scripts.errors.show_plainly}
  - $@evaluator.run()
