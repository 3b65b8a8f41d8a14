"""Parsing XML and JSON label files, with errors that name the line."""

import json
import re
import threading
from typing import Any

import msgspec

from boxwright.datasets.text import LabelError, decode, parse_number, read_bytes

Element = Any  # lxml's, which has no type information
_parsers = threading.local()  # a parser serves one thread at a time


def read_xml(file: str) -> Element:
    """The root element. libxml2 itself refuses runaway entities and nesting deeper than 256."""
    from lxml import etree

    if not hasattr(_parsers, "xml"):
        _parsers.xml = etree.XMLParser(
            resolve_entities="internal",
            remove_blank_text=True,
            remove_comments=True,
            remove_pis=True,
            collect_ids=False,
        )
    data = read_bytes(file)
    if data[:1].isspace() and data.lstrip().startswith(b"<?xml"):  # XML forbids a blank line before this
        data = data.lstrip()
    try:
        return etree.fromstring(data, _parsers.xml)
    except etree.XMLSyntaxError as error:
        cause = re.split(r",? (line \d|see xml|use XML_|try XML_)", error.msg)[0].strip()
        raise LabelError(file, f"broken XML ({cause})", error.lineno) from error


def read_json(file: str, shape: Any = Any) -> Any:
    """The file's content as `shape`. Numbers may be written as strings."""
    data = read_bytes(file)
    try:
        try:
            return msgspec.json.decode(data, type=shape, strict=False)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The slower parser takes byte-order marks and Python's NaN, and knows the line of a fault.
            return msgspec.convert(json.loads(decode(data, file)), shape, strict=False)
    except json.JSONDecodeError as error:
        raise LabelError(file, f"broken JSON ({error.msg})", error.lineno) from error
    except msgspec.ValidationError as error:
        raise LabelError(file, f"unexpected content ({error})") from error
    except LabelError:
        raise
    except ValueError as error:  # half a character where no text belongs, or thousands of digits
        raise LabelError(file, f"unexpected content ({error})") from error
    except RecursionError as error:
        raise LabelError(file, "the JSON is nested too deeply") from error


def declared_size(value: object) -> float:
    """A width or height, or 0 if it is missing or nonsense: the picture knows its own size."""
    try:
        return parse_number(str(value))
    except ValueError:
        return 0
