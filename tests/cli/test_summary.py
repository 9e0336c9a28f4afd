import re

import numpy as np
from conftest import CAT, DATA


def test_channels_come_first(cli):
    assert "--input 1x28x28" in cli.error("summary", "--input", "28x28x1", "--net", "conv:2,3")
    assert b"--input 3x32x32" in cli("summary", "--input", "32x32x3", "--net", "conv:2,3").stderr


def test_a_layer_too_large_to_run_is_counted(cli):
    assert "150,529,000" in cli.text("summary", "--input", "3x224x224", "--net", "flatten dense:1000")
    assert "limit" in cli.error("run", CAT, "--resize", 224, "--net", "flatten dense:1000")


def test_a_field_larger_than_the_image_is_given_as_it_is(cli):
    assert "13x13" in cli.text(
        "summary", "--input", "1x8x8", "--net", "conv:1,7,mode=same conv:1,7,mode=same"
    )


def test_no_cure_is_an_option_that_summary_lacks(cli):
    np.save("k.npy", np.ones((2, 1, 3, 3)))
    for source in (
        ("--net", "conv:k.npy"),
        ("--net", "conv:2,9"),
        ("--net", "pool:9"),
        ("--model", DATA / "digits.onnx"),
    ):
        assert "--" not in cli.error("summary", "--input", "2x8x8", *source).replace("--input", "")


def test_the_spellings_of_other_libraries(cli):
    theirs = cli.maps("run", CAT, "--net", "conv:2,3,bias=false pool:2,method=avg")
    np.testing.assert_array_equal(theirs, cli.maps("run", CAT, "--net", "conv:2,3,bias=0 pool:2,method=mean"))
    assert "--mode same" in cli.error("filter", CAT, "--padding", "same")


def test_a_merge_names_its_inputs_and_sees_as_far_as_either(cli):
    network = "conv:4,3,mode=same conv:4,5,mode=same merge:add,with=conv1 merge:concat conv:2,1"
    table = cli.text("summary", "--input", "3x8x8", "--net", network)
    assert [re.split(r"\s{2,}", line) for line in table.splitlines()[4:]] == [
        ["merge1", "conv1 plus conv2", "4x8x8", "7x7"],
        ["merge2", "input followed by merge1", "7x8x8", "7x7"],
        ["conv3", "2x8x8", "7", "16", "896", "7x7", "57,472"],
        ["total", "532", "33,408"],
    ]
    assert "operator" not in cli.text("summary", "--input", "3x8x8", "--net", "conv:4,3 relu")
