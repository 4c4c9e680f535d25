/* A flame graph as a picture with tooltips and no script, so that it can go in any document. */
#include "report/call_tree.h"
#include "report/display_names.h"
#include "report/format.h"
#include "report/formats/palette.h"
#include "report/units.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW 17
#define CHARACTER_WIDTH 6.7
#define MIN_BOX_WIDTH 0.5

static void write_text(FILE *stream, double x, int y, const char *style, const char *printable)
{
    g_autofree char *escaped = g_markup_escape_text(printable, -1);
    fprintf(stream, "<text x=\"%.1f\" y=\"%d\"%s>%s</text>", x, y, style, escaped);
}

static void write_box(const struct report *report, const struct call_node *node, int y)
{
    const struct view *view = report->view;
    const struct view_frame *frame = view_frame(view, node->frame);
    double scale = (WIDTH - 2 * MARGIN) / (double)tally_size(&view->shown);
    double x = MARGIN + (double)node->offset * scale;
    double width = (double)tally_size(&node->total) * scale;
    uint32_t color = view->comparing ? color_of_change(&node->total)
                                     : color_of_function(view, frame->function, frame->flags);

    g_autoptr(GString) name = frame_with_suffixes(view, node->frame);
    g_autofree char *figures = describe_tally(view, &node->total);
    g_autofree char *tooltip = g_markup_printf_escaped("<title>%s\n%s</title>", name->str, figures);
    fprintf(report->stream,
            "<g>%s<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"#%06x\"%s/>",
            tooltip, x, y, width > 3 ? width - 0.6 : width, ROW - 1, color,
            frame->flags & VIEW_GUESSED ? " stroke=\"#000\" stroke-dasharray=\"3 2\"" : "");
    int columns = (int)((width - 5) / CHARACTER_WIDTH);
    if (columns >= 3) {
        g_autofree char *label = name_fitted(view_frame_name(view, node->frame), columns);
        write_text(report->stream, x + 3, y + ROW - 5,
                   frame->flags & VIEW_INLINED ? " font-style=\"italic\"" : "", label);
    }
    fputs("</g>\n", report->stream);
}

static void write_caption(const struct report *report)
{
    const struct view *view = report->view;
    int y = ROW + 3;
    write_text(report->stream, MARGIN, y, " font-size=\"14\" font-weight=\"bold\"", report->title);
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        g_autofree char *line = describe_side(view, side);
        write_text(report->stream, MARGIN, y += ROW, "", line);
    }
    write_text(
        report->stream, MARGIN, y + ROW, " fill=\"#666\"",
        view->comparing
            ? "width: before + after, red: more, blue: less, grey: within sampling noise"
            : "orange: native, blue: kernel, green: script or JIT, pale: inlined, dashed: guessed, "
              "pink: why a stack is incomplete");
    fputc('\n', report->stream);
}

void write_svg(const struct report *report)
{
    const struct view *view = report->view;
    g_autoptr(GArray) nodes =
        call_tree(view, report_threshold(report, 100 * MIN_BOX_WIDTH / (WIDTH - 2 * MARGIN)));
    int rows = 0;
    for (guint i = 0; i < nodes->len; i++)
        rows = MAX(rows, (int)g_array_index(nodes, struct call_node, i).depth + 1);
    int top = (4 + view->comparing) * ROW, height = top + rows * ROW + MARGIN;

    fprintf(report->stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"11\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_caption(report);
    for (guint i = 0; i < nodes->len; i++) {
        const struct call_node *node = &g_array_index(nodes, struct call_node, i);
        write_box(report, node, top + (int)node->depth * ROW);
    }
    fputs("</svg>\n", report->stream);
}
