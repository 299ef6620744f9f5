from dataclasses import replace

import numpy as np
import pynmea2
import pytest
from pynmeagps import NMEAReader

from marine_perception.fusion.results import Encounter, NavigationalState, OwnShip, Picture, Track
from marine_perception.io.writers.ttm_encoder import TtmEncoder
from marine_perception.navigation.parameters import TargetOutputParameters
from marine_perception.navigation.reports import KNOT_MPS

NOON_S = 1_700_049_600.0
BUOY = Track(
    stamp=NOON_S, id=1, label="buoy", sources=("camera",), age_s=9.0, unseen_s=0.0, stale=False, latitude_deg=-33.5,
    longitude_deg=-70.999999999, speed_mps=0.0, course_deg=359.97, turn_rate_deg_s=0.0, covariance=np.eye(4),
    east_m=655.0, north_m=655.0, range_m=926.0, bearing_deg=45.0, bearing_drift_deg_s=0.2, cpa_m=185.2, tcpa_s=90.0,
    cpa_sigma_m=5.0, tcpa_sigma_s=2.0, encounter=Encounter.NONE, alarm=False, state=NavigationalState.STOPPED,
    state_probabilities=(),
)  # fmt: skip


def create_fusion_result(elapsed_s, tracks):
    return Picture(NOON_S + elapsed_s, tuple(tracks), OwnShip(-33.5, -71.0, 0.0, 10 * KNOT_MPS, 0.0), (), ())


def create_encoder(**parameters):
    return TtmEncoder(TargetOutputParameters(**parameters))


def parse_sentences(sentences):
    return [pynmea2.parse(sentence, check=True) for sentence in sentences]


def create_tracks(track_ids):
    return [
        replace(BUOY, id=track_id, name=str(track_id), range_m=100.0 * track_id, tcpa_s=None) for track_id in track_ids
    ]


def test_encoder_stationary_buoy_is_reported_in_nautical_units_until_lost():
    encoder = create_encoder()
    ttm, tll = parse_sentences(encoder.update(create_fusion_result(0, [BUOY])))
    assert ttm.data == "01,0.500,45.0,T,0.0,0.0,T,0.100,1.5,N,,T,,120000.00,A".split(",")  # noqa: SIM905
    assert (ttm.brg_ref, ttm.cog_unit, ttm.speed, ttm.status) == ("T", "T", 0, "T")
    assert (tll.latitude, tll.longitude, tll.target_status) == (-33.5, -71, "T")
    ttm, tll = parse_sentences(encoder.report_all_lost())
    assert (ttm.status, tll.target_status) == ("L", "L")
    assert encoder.report_all_lost() == []


@pytest.mark.parametrize("name", ["A,B*00\r\n$GPRMC!\\^~", "Ø" * 5 + "X" * 200, "{0}"])
def test_encoder_reserved_characters_in_name_keep_sentence_valid(name):
    sentences = create_encoder().update(create_fusion_result(0, [replace(BUOY, name=name)]))
    assert [len(sentence.data) for sentence in parse_sentences(sentences)] == [15, 9]
    assert all(
        len(sentence) <= 80 and sentence.isascii() and sentence.isprintable() and NMEAReader.parse(sentence.encode())
        for sentence in sentences
    )


def test_encoder_many_targets_are_rate_limited_and_sorted_by_risk():
    encoder = create_encoder(period_s=2, max_targets=100, first_number=10, last_number=29, sentences=("TTM",))
    tracks = [*create_tracks(range(1, 150)), replace(BUOY, id=150, name="150", range_m=9000.0, alarm=True)]
    bursts = [
        burst
        for step in range(150)
        if (burst := parse_sentences(encoder.update(create_fusion_result(step / 15, tracks))))
    ]
    assert len(bursts) == 5
    for burst in bursts:
        assert [(sentence.name, sentence.target_number) for sentence in burst] == [("150", 10)] + [
            (str(index), 10 + index) for index in range(1, 20)
        ]


def test_encoder_target_number_is_reused_only_after_lost_report():
    encoder, names_by_number, rng = create_encoder(last_number=5, sentences=("TTM",)), {}, np.random.default_rng(0)
    for step in range(200):
        for sentence in parse_sentences(
            encoder.update(create_fusion_result(2 * step, create_tracks(rng.choice(9, 6, replace=False) + 1)))
        ):
            assert names_by_number.setdefault(sentence.target_number, sentence.name) == sentence.name
            if sentence.status == "L":
                del names_by_number[sentence.target_number]
    assert names_by_number
    assert set(names_by_number) <= {1, 2, 3, 4, 5}


def test_encoder_time_reset_continues_output():
    encoder = create_encoder()
    assert encoder.update(create_fusion_result(100, [BUOY]))
    assert encoder.update(create_fusion_result(0, [BUOY]))


def test_encoder_bearing_only_track_is_not_reported():
    assert (
        create_encoder().update(
            create_fusion_result(0, [replace(BUOY, range_m=None, latitude_deg=None, longitude_deg=None)])
        )
        == []
    )
