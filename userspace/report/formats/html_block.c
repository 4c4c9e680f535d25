#include "report/formats/html_block.h"

#include "base/gzip.h"
#include "report/display_names.h"

static void put_base64(const void *bytes, size_t size, void *context)
{
    struct block *block = context;
    g_autofree char *text = g_malloc(2 * size + 8);
    fwrite(text, 1, g_base64_encode_step(bytes, size, false, text, &block->state, &block->saved),
           block->page);
}

FILE *block_open(struct block *block, FILE *page, const char *id)
{
    fprintf(page, "<script id=\"%s\" type=\"text/plain\">", id);
    *block = (struct block){.page = page, .content = gzip_open(put_base64, block)};
    return block->content;
}

void block_close(struct block *block)
{
    char text[8];
    fclose(block->content);
    fwrite(text, 1, g_base64_encode_close(false, text, &block->state, &block->saved), block->page);
    fputs("</script>\n", block->page);
}

void block_write_json(FILE *page, const char *id, json_object *json)
{
    struct block block;
    fputs(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN),
          block_open(&block, page, id));
    block_close(&block);
    json_object_put(json);
}

json_object *json_printable(const char *untrusted)
{
    g_autofree char *printable = name_printable(untrusted);
    return json_object_new_string(printable);
}

json_object *json_list(const GPtrArray *untrusted)
{
    json_object *list = json_object_new_array();
    for (guint i = 0; i < untrusted->len; i++)
        json_object_array_add(list, json_printable(untrusted->pdata[i]));
    return list;
}
