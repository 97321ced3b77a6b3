"""TFLite and circle models. circle extends TFLite's schema, so one reader serves both."""

from onert_backend.formats.tflite.reader import parse_flatbuffer
from onert_backend.formats.tflite.schema import refusing_damage, schema_of
from onert_backend.formats.tflite.writer import write_flatbuffer

__all__ = ["parse_flatbuffer", "refusing_damage", "schema_of", "write_flatbuffer"]
