/*
 * Python's greenlets all run on their thread's one stack, and each keeps only the part below the
 * function in which it began. What lies above that is left over from others, though its CFI goes
 * on.
 */
#include "tables/builder/sources.h"
#include "tables/runtimes/exports.h"

#define BOOTSTRAP "_ZN8greenlet12UserGreenlet15inner_bootstrapE"

struct region find_greenlet_root(const struct image *image)
{
    /* In greenlet 3, and in 2. */
    struct export found = image_export(image, BOOTSTRAP "P9_greenletP7_object");
    if (!found.elf_vaddr)
        found =
            image_export(image, BOOTSTRAP
                         "RNS_4refs14_OwnedGreenletI9_greenletXadL_ZNS1_15GreenletCheckerEPvEEEE"
                         "RNS1_14OwnedReferenceI7_objectXadL_ZNS1_11NoOpCheckerES4_EEEE");
    return export_code(image, found);
}

void source_greenlet(struct row_set *rows)
{
    struct region root = find_greenlet_root(rows->image);
    if (root.span.size && rows_begin_function(rows, root.elf_vaddr, root.span.size))
        rows_add(rows, root.elf_vaddr, &(struct unwind_rule){.kind = RULE_OUTERMOST});
}
