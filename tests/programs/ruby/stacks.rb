# Usage: stacks.rb TRUTHS SECONDS SCENARIO...
#
# Runs each scenario in turn until the time is up. Wherever it spins, its thread has a name that
# stands for its stack, as a line of the file TRUTHS says.

TRUTHS = File.open(ARGV.shift, "a").tap { |file| file.sync = true }
SECONDS = Float(ARGV.shift)
VERSION = RUBY_VERSION.to_f
FIRST_LINES = {}
NAMES = {}
THREAD_NAME = "/proc/thread-self/comm" # Thread#name= leaves the main thread's alone

# Backtraces do not say where a function starts.
def index(code)
  _, _, _, _, _, label, path, _, first_line, *, instructions = code.to_a
  instructions.grep(Integer) { |line| FIRST_LINES[[label, path, line]] = [first_line, 1].max }
  code.each_child { |child| index(child) }
  code
end
index(RubyVM::InstructionSequence.compile_file(__FILE__))

# Ruby's own labels have their class from 3.4.
def qualified(place)
  return place.label.sub(/ in \S+[#.]/, " in ") if VERSION != 3.3 || place.label.include?(" ")
  return "Shapes.#{place.label}" if Shapes.singleton_methods.include?(place.label.to_sym)

  owner = [Object, Shapes::Box, Hash].find do |each|
    each.method_defined?(place.label) || each.private_method_defined?(place.label)
  end
  owner ? "#{owner.instance_method(place.label).owner}##{place.label}" : place.label
end

def describe(place)
  first_line = FIRST_LINES[[place.label.sub(/[\w:]+[#.](?=\S+\z)/, ""), place.path, place.lineno]]
  return "#{qualified(place)}@0" unless first_line

  "#{qualified(place)} #{place.path}:#{first_line}@#{place.lineno}"
end

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def name_for(places)
  truth = places.reverse.map { |place| describe(place) }.join("\t")
  NAMES[truth] ||= format("s%012x", truth.hash % 2**48).tap do |name|
    TRUTHS.write("#{name}\t#{truth}\n")
  end
end

def hold(turns = 100_000, asleep: nil)
  File.write(THREAD_NAME, name_for(caller_locations(1)))
  sleep asleep if asleep
  turns -= 1 while turns > 0
  File.write(THREAD_NAME, "between")
end

module Shapes
  def self.make(depth)
    Box.new.größe(depth)
  end

  class Box
    def größe(depth)
      "matched" =~ /match/
      return hold if depth == 0

      größe(depth - 1)
    end

    define_method(:defined) do
      hold
    end
  end
end

def calls
  Shapes.make(26)
  Shapes::Box.new.defined
end

def deep
  Shapes.make(500)
end

def callbacks
  { key: 1 }.each_pair do
    { key: 1 }.sort_by do
      catch(:done) do
        hold
        throw :done
      end
      hold
      0
    end
  end
end

def fibers
  Fiber.new do
    hold
    Fiber.yield
  end.resume
  # This fiber starts in a method that is written in C.
  Fiber.new(&Hash.new { hold }.method(:default)).resume(:key)
  hold
end

def threads
  Array.new(3) { Thread.new { calls } }.each(&:join)
end

def run_code(source, path)
  index(RubyVM::InstructionSequence.compile(source, path)).eval
end

# Code of one size, so that each round's takes the place of the last one's.
def churn
  $round = ($round || 1000) + 1
  name = "made_#{$round}"
  gap = "\n" * ($round % 7)
  block = run_code("#{gap}def #{name}\n#{gap}yield\nend\nproc do\n#{gap}hold(30_000)\nend", "#{name}.rb")
  __send__(name, &block)
  Object.remove_method(name)
  GC.start(full_mark: $round % 4 == 0)
end

# Its line table is in several blocks.
def long
  $long ||= run_code("proc do\n#{"x = [1, $round]\nhold(10_000) if rand < 0.1\n" * 100}end", "long.rb")
  $long.call
end

def compaction
  GC.compact
  calls
  callbacks
  churn
end

def forks
  Process.wait(fork { exit!(true) if [calls, churn] })
end

def blocked
  sleepers = Array.new(3) { Thread.new { hold(asleep: 600) } }
  sleep 0.01 until sleepers.all? { |thread| thread.stop? && thread.backtrace(0, 1).join =~ /sleep'/ }
  puts "blocked"
  $stdout.flush
  sleep
end

def probed
  hold(0, asleep: 0.001)
end

def forged
  require "fiddle"
  forge = Fiddle::Function.new(Fiddle.dlopen(ENV.fetch("FORGER"))["forge"], [], Fiddle::TYPE_VOID)
  forger = fork do
    File.write(THREAD_NAME, "forger")
    forge.call
    exit!
  end
  calls until Process.wait(forger, Process::WNOHANG)
end

finish = now + SECONDS
turn = 0
while turn < ARGV.size || now < finish
  __send__(ARGV[turn % ARGV.size])
  turn += 1
end
