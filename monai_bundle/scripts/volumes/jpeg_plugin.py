"""A pydicom decoding plugin for JPEG 2000, JPEG-LS and 12-bit JPEG, with which threads decode side by side."""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = __name__
CODECS = {
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
    uid.HTJ2KLossless: "jpeg2k_decode",
    uid.HTJ2KLosslessRPCL: "jpeg2k_decode",
    uid.HTJ2K: "jpeg2k_decode",
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
}


def is_available(syntax: str) -> bool:
    return syntax in CODECS


def decode_frame(codestream: bytes, runner: DecodeRunner) -> bytes:
    pixels = getattr(imagecodecs, CODECS[runner.transfer_syntax])(codestream)
    if pixels.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("The codestream's size is not the header's.")
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    if pixels.ndim == 3:  # the codecs interleave the samples, and all but JPEG-LS undo their color transforms
        runner.set_option("planar_configuration", 0)
        if runner.transfer_syntax not in uid.JPEGLSTransferSyntaxes:
            runner.set_option("photometric_interpretation", "RGB")
    return pixels.tobytes()


for _syntax in CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))
