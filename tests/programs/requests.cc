// requests [COUNT [BAD_EVERY]]: parses and evaluates expressions as a service would. Some are bad,
// and the exception comes from the parser's depths or from the C++ library.
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <sstream>
#include <stdexcept>
#include <vector>

using Variables = std::map<std::string, long>;

struct Node {
    virtual ~Node() = default;
    virtual long value(const Variables &variables) const = 0;
};

struct Atom : Node {
    std::string text;

    long value(const Variables &variables) const override
    {
        return isdigit(text[0]) ? std::stol(text) : variables.at(text);
    }
};

struct Operation : Node {
    std::function<long(long, long)> apply;
    std::vector<std::unique_ptr<Node>> operands;

    long value(const Variables &variables) const override
    {
        long result = 1;
        for (const auto &operand : operands)
            result = apply(result, operand->value(variables)) % 1000003;
        return result;
    }
};

static std::unique_ptr<Node> parse(std::istream &words)
{
    std::string word;
    words >> word;
    if (word != "+" && word != "*") {
        auto atom = std::make_unique<Atom>();
        atom->text = word;
        return atom;
    }
    auto operation = std::make_unique<Operation>();
    operation->apply = std::plus<long>();
    if (word == "*")
        operation->apply = std::multiplies<long>();
    for (int i = 0; i < 2; i++)
        operation->operands.push_back(parse(words));
    return operation;
}

static std::string invent(std::minstd_rand &random, int depth, const std::string &last)
{
    if (depth == 0)
        return last;
    std::string left = invent(random, int(random() % depth), std::to_string(random() % 1000));
    return (random() % 2 ? "+ " : "* ") + left + " " + invent(random, depth - 1, last);
}

static long serve(const std::string &request, const Variables &variables)
{
    std::istringstream words(request);
    words.exceptions(std::ios::failbit);
    try {
        return parse(words)->value(variables);
    } catch (const std::out_of_range &) {
        std::throw_with_nested(std::invalid_argument(request));
    }
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? std::stoi(argv[1]) : 10;
    int bad_every = argc > 2 ? std::stoi(argv[2]) : 20;
    const char *mistakes[] = {"", "unknown", "99999999999999999999"};
    std::minstd_rand random; // NOLINT: the same in every run
    Variables variables = {{"last", 0}};
    int refused = 0;
    for (int i = 1; i <= count; i++) {
        try {
            const char *last = i % bad_every ? "last" : mistakes[refused % 3];
            variables["last"] = serve(invent(random, 2 + i % 7, last), variables);
        } catch (const std::exception &) {
            refused++;
        }
    }
    return refused != count / bad_every;
}
