/* The call tree as text. It indents only where it branches, so that deep stacks fit a screen. */
#include "report/call_tree.h"
#include "report/formats/columns.h"

void write_tree(const struct report *report)
{
    const struct view *view = report->view;
    g_autoptr(GArray) nodes = call_tree(view, report_threshold(report, report->min_percent));
    bool with_self = !view->options.inverted && !view->comparing;

    write_heading(report);
    write_tally_heading(report, view->comparing ? "+/-Total" : "Total");
    if (with_self)
        write_tally_heading(report, "Self");
    fputs(view->options.inverted ? " Function, then its callers\n"
                                 : " Function, then its callees\n",
          report->stream);

    g_autoptr(GString) indent = g_string_new(" ");
    g_autoptr(GArray) indent_at_depth = array_of(gsize);
    g_array_append_val(indent_at_depth, indent->len);
    for (guint i = 0; i < nodes->len; i++) {
        const struct call_node *node = &g_array_index(nodes, struct call_node, i);
        g_string_truncate(indent, g_array_index(indent_at_depth, gsize, node->depth));
        int used = write_tally(report, &node->total);
        if (with_self)
            used += write_tally(report, &node->self);
        const char *branch = node->only_child ? "" : node->last_child ? "└ " : "├ ";
        fprintf(report->stream, "%s%s", indent->str, branch);
        if (!node->only_child)
            g_string_append(indent, node->last_child ? "  " : "│ ");

        g_autoptr(GString) name = frame_with_suffixes(view, node->frame);
        write_last_column(report, used + (int)g_utf8_strlen(indent->str, -1), name->str);
        g_array_set_size(indent_at_depth, node->depth + 1);
        g_array_append_val(indent_at_depth, indent->len);
    }
}
