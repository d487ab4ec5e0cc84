"""Small documents of each kind, as bytes."""

import io
import zlib

import docx
import openpyxl
import pptx
from docx.oxml import parse_xml
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def _saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def picture(colour="red", kind="PNG"):
    return _saved(lambda file: Image.new("RGB", (8, 6), colour).save(file, kind))


def workbook(*rows, extras=False):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    for row in rows:
        sheet.append(row)
    if extras:
        sheet["A1"].font, sheet["A1"].comment = Font(bold=True, color="0000FF"), Comment("From the till", "")
        chart = BarChart()
        chart.title = "Kites a month"
        chart.add_data(Reference(sheet, 2, 1, 2, 2))
        sheet.add_chart(chart)
        book.create_sheet("Notes").append(["Windy"])
    return _saved(book.save)


def word(text, *, extras=False, image=None):
    document = docx.Document()
    paragraph = document.add_paragraph()
    for half in (text[: len(text) // 2], text[len(text) // 2 :]):  # Word splits its text anywhere.
        paragraph.add_run(half)
    if extras:
        paragraph._p.append(parse_xml(f"<w:ins {WORD}><w:r><w:t>Inserted</w:t></w:r></w:ins>"))
        paragraph._p.append(parse_xml(f"<w:del {WORD}><w:r><w:delText>Struck</w:delText></w:r></w:del>"))
        document.sections[0].footer.paragraphs[0].text = "Small print"
        left, right = document.add_table(1, 2).rows[0].cells
        left.text, right.text = "Sail", "12"
    if image:
        document.add_picture(io.BytesIO(image))
    return _saved(document.save)


def slides(title):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = title, "Speak slowly"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.shapes.add_table(1, 1, 0, 0, 9, 9).table.cell(0, 0).text = "In a cell"
    return _saved(deck.save)


def pdf(text):
    """Compressed, so that its bytes do not hold the text."""
    stream = zlib.compress(f"BT /F 12 Tf 9 9 Td ({text}) Tj ET".encode())
    font = b"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]/Contents 4 0 R%s>>" % font,
        b"<</Length %d/Filter/FlateDecode>>stream\n%s\nendstream" % (len(stream), stream),
    ]
    body, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    return body + table + b"trailer<</Size 5/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(body)
