/* One self-contained page: the sources in report/page, and the view as blocks of data. */
#include "profile/origin.h"
#include "report/format.h"
#include "report/formats/html_entries.h"
#include "report/formats/html_shape.h"
#include "report/units.h"
#include "report/view_builder.h"

#include <string.h>

#define PAGE_FILE(name) ".incbin \"userspace/report/page/" name "\"\n"
#define EMBED(symbol, files)    \
    extern const char symbol[]; \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection")

/* Each uses only those before it. */
/* clang-format off */
#define SCRIPTS(X)                                                                                 \
    X("dom.js") X("blocks.js") X("tallies.js") X("paths.js") X("names.js") X("shape.js")           \
    X("entries.js") X("timeline.js") X("episodes.js") X("call_tree.js") X("search.js")             \
    X("figures.js") X("palette.js") X("address.js") X("scene.js") X("flame.js") X("strip.js")      \
    X("table.js") X("function_table.js") X("lines_pane.js") X("longest_pane.js") X("details.js")   \
    X("pickers.js") X("heading.js") X("graph_pane.js") X("keys.js") X("main.js")
/* clang-format on */

EMBED(page_markup, PAGE_FILE("index.html"));
EMBED(page_style, PAGE_FILE("page.css") PAGE_FILE("tables.css"));
EMBED(page_script, SCRIPTS(PAGE_FILE));

#define INSERTION_MARK "<!-- The style, the data and the scripts go here. -->"

static json_object *describe_sides(const struct view *view)
{
    json_object *sides = json_object_new_array();
    for (enum side side = BEFORE; side <= view->comparing; side++) {
        const struct profile *profile = view->sides[side].profile;
        g_autofree char *summary = describe_side(view, side);
        json_object *facts = json_object_new_object();
        json_object_object_add(facts, "summary", json_printable(summary));
        for (enum origin_fact fact = 0; fact < ORIGIN_FACT_COUNT; fact++)
            json_object_object_add(facts, origin_name(fact),
                                   json_printable(profile_string(profile, profile->origin[fact])));
        json_object_array_add(sides, facts);
    }
    return sides;
}

/* Returns their names, the view's own first. */
static json_object *write_shapes(const struct report *report)
{
    const struct page_options *page = &report->page;
    const struct profile *profile = report->view->sides[BEFORE].profile;
    autoptr(excerpts) excerpts = page->source ? excerpts_new(page->source) : NULL;
    json_object *names = json_object_new_array();
    json_object_array_add(names, json_object_new_string(frame_choice_name(page->frames)));
    html_write_shape(report->stream, report->view, frame_choice_name(page->frames), excerpts);

    for (enum frame_choice choice = FRAMES_MIXED; choice < FRAME_CHOICE_COUNT; choice++) {
        uint32_t *const *stacks = page->stacks[choice];
        if (choice == page->frames || (!stacks[BEFORE] && !stacks[AFTER]))
            continue;
        struct view_options options = report->view->options;
        memcpy(options.stacks, stacks, sizeof(options.stacks));
        autoptr(view) view = view_again(report->view, &options);
        json_object_array_add(names, json_object_new_string(frame_choice_name(choice)));
        html_write_shape(report->stream, view, frame_choice_name(choice), excerpts);
    }
    if (excerpts)
        excerpts_write(excerpts, report->stream, profile->start_ns);
    return names;
}

static void write_data(const struct report *report)
{
    json_object *names = json_object_new_object();
    json_object_object_add(names, "title", json_printable(report->title));
    json_object_object_add(names, "version", json_object_new_string(UNSPOOL_VERSION));
    json_object_object_add(names, "filters", json_printable(report->page.filters ?: ""));
    json_object_object_add(names, "byTotal", json_object_new_boolean(report->order == ORDER_TOTAL));
    json_object_object_add(names, "sides", describe_sides(report->view));
    json_object_object_add(names, "shapes", write_shapes(report));
    html_write_entries(report->stream, report->view, names);
    block_write_json(report->stream, "names", names);
}

void write_html(const struct report *report)
{
    const char *mark = strstr(page_markup, INSERTION_MARK);
    fwrite(page_markup, 1, (size_t)(mark - page_markup), report->stream);
    fprintf(report->stream, "<style>\n%s</style>\n", page_style);
    write_data(report);
    fprintf(report->stream, "<script>\n%s</script>%s", page_script, mark + strlen(INSERTION_MARK));
}
