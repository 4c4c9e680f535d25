/* A python command that has its own copies of libpython's variables, through copy relocations. */
extern char _PyRuntime[], PyCode_Type[];
int Py_BytesMain(int count, char **arguments);

int main(int count, char **arguments)
{
    char *volatile used[] = {_PyRuntime, PyCode_Type};
    return used[0] ? Py_BytesMain(count, arguments) : 1;
}
