"""Whatever happens to a study, in whatever order, nothing false is delivered."""

from contextlib import suppress
from functools import cache
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from pydicom import uid

from monai_bundle.scripts.evaluation.perturbations import halve_resolution
from pacs_node.deliver import outbox
from pacs_node.errors import UserError
from pacs_node.jobs.retention import forget
from pacs_node.spool.entries import study_key
from tests.bench import Bench
from tests.studies import encoded, healthy_volume, series, tumor_volume

KEY = study_key(series(healthy_volume(6))[0].StudyInstanceUID)
KINDS = st.sampled_from(["clean", "tumor"])


@cache
def files(kind, patient_id):
    volume = halve_resolution(tumor_volume() if kind == "tumor" else healthy_volume(6))
    other = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"} if kind == "stray" else {}
    return [encoded(image) for image in series(volume, description=kind, PatientID=patient_id, **other)]


class Remembering:
    """The real analysis, which sees each set of files only once in the whole test."""

    def __init__(self, process):
        self.bundle, self.conclude = process.bundle, process.conclude
        self._process, self._results = process, {}

    def examine(self, series_files):
        if series_files.content_digest not in self._results:
            self._results[series_files.content_digest] = self._process.examine(series_files)
        return self._results[series_files.content_digest]


def test_nothing_delivered_is_outdated_or_another_patients_and_no_negative_follows_an_offered_tumor(
    tmp_path, analysis, pacs
):
    analysis, numbers, seen = Remembering(analysis), count(), set()

    class OneStudy(RuleBasedStateMachine):
        """The model: whose each stored series is, and whether a tumor was offered, whole or in part."""

        def __init__(self):
            super().__init__()
            self.bench = Bench(tmp_path / str(next(numbers)), analysis, destinations=[pacs.destination])
            self.patient_id, self.owners, self.last_owner = "FIRST", {}, None
            self.tumor_offered = self.tumor_stored = self.is_down = self.is_unsettled = False
            self.faults, pacs.answer = [], self.judge

        def judge(self, dataset):
            if self.is_down:
                return 0xA700
            headline = dataset.SeriesDescription.removeprefix("AI research: ")
            seen.add(headline)
            is_mixed = len(set(self.owners.values())) > 1
            wrongs = {
                "before all that came was accounted for": self.is_unsettled,
                "under another patient": dataset.PatientID != self.last_owner,
                "though two patients share the study": is_mixed and headline != "Not analyzed",
                "though a tumor was offered": self.tumor_offered and headline == "No tumor detected",
                "though a tumor was seen": self.tumor_stored and not is_mixed and headline != "Tumor suspected",
            }
            self.faults += [f"{headline}, {wrong}" for wrong, is_so in wrongs.items() if is_so]
            return 0

        @initialize(kind=KINDS, is_down=st.booleans())
        def start(self, kind, is_down):
            self.is_down = is_down
            self.arrive(kind)
            self.close()

        @rule(kind=KINDS)
        def arrive(self, kind):
            self.bench.receive(files(kind, self.patient_id))
            self.owners[kind] = self.last_owner = self.patient_id
            self.tumor_stored |= kind == "tumor"
            self.offered(kind)

        @rule(how=st.sampled_from(["refuse", "abort"]), kind=KINDS)
        def fail_to_arrive(self, how, kind):
            images = files(kind, self.patient_id)
            self.bench.refuse(images[:3]) if how == "refuse" else self.bench.abort(images[0])
            self.offered(kind)

        def offered(self, kind):
            self.tumor_offered |= kind == "tumor"
            self.is_unsettled = True

        @rule(sent_again=st.booleans())
        def correct_the_identity(self, sent_again):
            self.patient_id = "SECOND" if self.patient_id == "FIRST" else "FIRST"
            for kind in list(self.owners) if sent_again else ():
                self.arrive(kind)

        @rule()
        def a_stray_object_arrives(self):
            if self.owners:
                self.bench.receive(files("stray", "STRANGER")[:1])
                self.is_unsettled = True

        @rule()
        def close(self):
            self.is_unsettled = False
            self.bench.wait(601)

        @rule()
        def wait_less_than_the_quiet_time(self):
            self.bench.wait(7)

        @rule()
        def the_pacs_goes_down_or_returns(self):
            self.is_down = not self.is_down
            self.bench.deliver()

        @rule(days=st.sampled_from([8, 40, 200]))
        def purge(self, days):
            self.bench.purge(days)

        @rule()
        def restart(self):
            self.bench.restart(destinations=[pacs.destination]).deliver()

        @rule()
        def resend(self):
            with suppress(UserError):
                outbox.resend(self.bench.store, KEY, confirmed=True)
            self.bench.deliver()

        @rule()
        def forget(self):
            forget(self.bench.store, KEY)
            self.owners, self.tumor_stored, self.is_unsettled = {}, False, False

        @invariant()
        def nothing_false_was_delivered(self):
            assert self.faults == []

        def teardown(self):
            self.is_down = False
            self.close()
            assert self.faults == []

    run_state_machine_as_test(OneStudy, settings=settings(max_examples=30, stateful_step_count=14))
    two_patients = OneStudy()  # too rare to be drawn in every run
    two_patients.start("clean", is_down=False)
    two_patients.correct_the_identity(sent_again=False)
    two_patients.arrive("tumor")
    two_patients.teardown()
    assert seen == {"Tumor suspected", "No tumor detected", "Indeterminate", "Not analyzed"}
