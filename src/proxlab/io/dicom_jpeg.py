"""A pydicom plugin that decodes JPEG Lossless, JPEG-LS and 12-bit JPEG with imagecodecs.

Of pydicom's own plugins for them, pylibjpeg's is under the GPL, and GDCM cannot be imported beside a folder
named `dl`.
"""

from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, *uid.JPEGLSTransferSyntaxes)


def register() -> None:
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin("proxlab", (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    """pydicom asks this of every plugin."""
    return syntax in SYNTAXES


def decode_frame(content: bytes, runner: DecodeRunner) -> bytes:
    """The stored bits of a frame. pydicom gives them their sign."""
    import imagecodecs

    is_jpeg_ls = runner.transfer_syntax in uid.JPEGLSTransferSyntaxes
    frame = (imagecodecs.jpegls_decode if is_jpeg_ls else imagecodecs.jpeg_decode)(content)
    return frame.astype(f"<u{runner.bits_allocated // 8}").tobytes()
