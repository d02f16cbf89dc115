"""A pydicom decoding plugin for JPEG 2000 and JPEG-LS. Unlike pydicom's own, it lets threads decode side by side."""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = __name__
CODECS = {
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}


def is_available(syntax: str) -> bool:
    return syntax in CODECS


def decode_frame(codestream: bytes, runner: DecodeRunner) -> bytes:
    pixels = getattr(imagecodecs, CODECS[runner.transfer_syntax])(codestream)
    if pixels.shape != (runner.rows, runner.columns):
        raise ValueError("The codestream's size is not the header's.")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))
