import pytest
from pydicom import Dataset

from monai_bundle.scripts.volumes.identity import age_years


@pytest.mark.parametrize(
    ("age", "born", "years"),
    [
        ("045Y", "", 45),
        ("45", "", 45),
        ("006M", "", 0.5),
        ("000Y", "", None),
        ("***", "***", None),
        ("999Y", "00000000", None),
        ("", "20020616", 17),
        ("", "2002-06-15", 18),
        ("000Y", "20200101", None),
        ("000Y", "20200615", None),
        ("000Y", "20200310", 0),
        ("", "00010101", None),
    ],
)
def test_ages_as_scanners_and_anonymizers_write_them(age, born, years):
    header = Dataset()
    header.PatientAge, header.PatientBirthDate, header.StudyDate = age, born, "20200615"
    assert age_years(header) == years
