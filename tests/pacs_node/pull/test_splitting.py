"""A PACS that lists only so many studies."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset

from pacs_node.errors import PeerError
from pacs_node.pull.splitting import Answer, Scope, find_all


def study(number, day, clock, patient_id):
    dataset = Dataset()
    dataset.StudyInstanceUID, dataset.AccessionNumber = f"1.{number}", f"A{number}"
    dataset.StudyDate, dataset.StudyTime, dataset.PatientID = day, clock, patient_id
    return dataset


def pacs_with(studies, limit, says_so=False, ignored=None):
    def matches(asked, one, keyword):
        wanted, value = asked[keyword].value, one[keyword].value
        if not wanted or keyword == ignored:
            return True
        if not keyword.startswith("Study"):
            return fnmatchcase(value, wanted.replace("[", "[[]"))
        first, _, last = wanted.partition("-")
        return first <= value <= (last or "~")

    def find(asked):
        keywords = ("StudyDate", "StudyTime", "PatientID", "AccessionNumber")
        found = [one for one in studies if all(matches(asked, one, keyword) for keyword in keywords)]
        return Answer([], False) if says_so and len(found) > limit else Answer(found[:limit], True)

    return find


ROWS = st.tuples(
    st.sampled_from(["20200101", "20200102", "20211231"]),
    st.sampled_from(["0800", "080000.5", "120000", "235959"]),
    st.sampled_from(["1", "12", "x"]),
)


@given(st.lists(ROWS, max_size=9), st.integers(2, 5), st.booleans(), st.sampled_from([None, "StudyTime"]))
def test_every_study_is_found(rows, limit, says_so, ignored):
    studies = [study(number, *row) for number, row in enumerate(rows)]
    found = find_all(Scope(), pacs_with(studies, limit, says_so and not ignored, ignored))
    assert sorted(one.StudyInstanceUID for one in found) == [one.StudyInstanceUID for one in studies]


def test_a_pacs_that_always_fails_is_given_up():
    with pytest.raises(PeerError, match="C-FIND fails"):
        find_all(Scope(), lambda _: Answer([], False))
