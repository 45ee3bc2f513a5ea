#include "plan/own_plans.hpp"
#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/plan/builder.hpp>
#include <plenum/plan/verify.hpp>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace reader_tests {

using builder = plenum::plan_builder;
using nlohmann::json;
using plenum::plan;
using rig::outcome;
using rig::refusal;

/// Loads `original` with the value at `pointer` replaced by `value`, or removed if `value` is null.
outcome with(const plan& original, const std::string& pointer, const json& value) {
  json document = json::parse(original.to_string());
  const json::json_pointer place(pointer);
  if (value.is_null()) {
    document[place.parent_pointer()].erase(place.back());
  } else {
    document[place] = value;
  }
  return outcome::of([&] { plan::parse(document.dump(), "p.json"); });
}

struct folder {
  folder() { std::filesystem::create_directory(path); }
  folder(const folder&) = delete;
  folder& operator=(const folder&) = delete;
  ~folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("plenum plans " + std::to_string(getpid()));
};

TEST_CASE("a bad plan is rejected with the JSON path of its fault") {
  const plan ports = own_plans::port_reduce_scatter(3);
  const std::string block = "/gpus/1/threadblocks/0";
  const std::string put = block + "/ops/1";
  CHECK(with(ports, "/name", {}) == refusal("p.json: \"name\" is missing"));
  CHECK(with(ports, "/inplace", "yes") ==
        refusal("p.json: inplace: this must be true or false, but is \"yes\""));
  CHECK(with(ports, "/gpus", json::array()) == refusal("at least one rank"));
  CHECK(with(ports, "/gpus/2/id", 1) == refusal("gpus[2].id: this must be 2, but is 1"));
  CHECK(with(ports, "/gpus/0/inputChunks", 1) ==
        refusal("gpus[0]: \"inputChunks\" is of the dialect"));
  CHECK(with(ports, "/gpus/1/input_chunks", 6) == refusal("gpus[1].input_chunks: this must be 3"));
  CHECK(with(ports, "/collective", "allgather") == refusal("do not suit allgather on 3 ranks"));
  CHECK(with(ports, "/buffer_alignment", 0) ==
        refusal("buffer_alignment: this must be a whole number from 1"));
  CHECK(with(ports, "/gpus/1/channels/0/connected_to/0", 3) ==
        refusal("gpus[1].channels[0].connected_to[0]: there is no number 3 among the 3 ranks"));
  CHECK(with(ports, "/gpus/2/channels/0/connected_to/0", 1) ==
        refusal("leads to rank 1, but dst_buff[0] is on rank 0"));
  CHECK(with(ports, block + "/channels/0/channel_ids/0", 2) ==
        refusal("among the 2 such channels of the rank"));
  CHECK(with(ports, put + "/name", "putt") ==
        refusal("gpus[1].threadblocks[0].ops[1].name: \"putt\" is no operation"));
  CHECK(with(ports, put + "/channel_type", "switch") ==
        refusal("put does not go over such a channel"));
  CHECK(with(ports, put + "/src_buff/0/index", 3) ==
        refusal("ops[1].src_buff[0]: this ends at chunk 4, but buffer \"i\" of rank 1 has 3"));
  CHECK(with(ports, put + "/src_buff/0/index", -1) ==
        refusal("index: this must be a whole number"));
  CHECK(with(ports, put + "/src_buff/0/size", 2) == refusal("have one size, here 2"));
  CHECK(with(ports, put + "/src_buff/0/type", "x") == refusal("one of \"i\", \"o\", \"s\""));
  CHECK(with(ports, put + "/src_buff", json::array()) == refusal("put takes at least 1 here"));
  CHECK(with(ports, put + "/dst_buff/0/buffer_id", 2) ==
        refusal("among the 2 such remote buffers of the block"));
  CHECK(with(ports, put + "/tbg_info", {{"tb_id", 2}, {"tbg_size", 2}}) ==
        refusal("among the 2 blocks of the group"));
  CHECK(with(ports, block + "/ops/9/name", "nop") ==
        refusal("p.json: gpus[0].threadblocks[0].ops[5] (signal): unpaired signal; on this link "
                "rank 0 sends 1 signals, and rank 1 waits for 0"));
  CHECK(with(ports, block + "/ops/5/name", "nop") == refusal("(wait): unpaired wait"));

  const plan pool = own_plans::pooled_send_recv(2);
  const std::string loop = "/gpus/0/threadblocks/1/ops/1";
  CHECK(with(pool, loop + "/iter_context/unit_size", 24) ==
        refusal("a multiple of buffer_alignment"));
  CHECK(with(pool, loop + "/ops/0/name", "pipeline") ==
        refusal("ops[1].ops[0]: pipelines do not nest"));
  CHECK(with(pool, loop + "/ops/3/name", "cpkt") == refusal("packets do not belong in a pipeline"));
  CHECK(with(pool, loop + "/ops/1/semaphore_ids/0", 2) == refusal("among the 2 semaphores"));
  CHECK(with(own_plans::switch_all_reduce(2), "/gpus/0/channels/1/rank_groups/0/ranks", {1}) ==
        refusal("not in its own group"));
}

TEST_CASE("text that is not a plan, or exceeds a limit, is rejected") {
  const auto parse = [](const std::string& text) {
    return outcome::of([&] { plan::parse(text, "p.json"); });
  };
  CHECK(parse("") == refusal("p.json: the text is not JSON"));
  CHECK(parse("{\n\"name\": }") == refusal("line 2, column 9"));
  CHECK(parse("[]") == refusal("p.json: this must be an object, but is a list"));
  CHECK(parse("\xff\xfe{") == refusal("UTF-16"));
  CHECK(parse(std::string(1'000'000, '[')) == refusal("nests more than 32 deep"));
  CHECK(parse(std::string((64 << 20) + 1, ' ')) == refusal("at most 64 MiB"));
  CHECK(outcome::of([] { plan::load("/dev/zero"); }) == refusal("at most 64 MiB"));
  CHECK(outcome::of([] { plan::load("/"); }) == refusal("cannot read the plan /: Is a directory"));
  CHECK(outcome::of([] { plan::load("no such plan"); }) == refusal("No such file"));
  CHECK(with(own_plans::switch_all_reduce(2), "/gpus", json::array_t(1025)) ==
        refusal("there are 1025, and the limit is 1024"));
}

TEST_CASE("a plan keeps unknown keys when saved, and loads with a byte-order mark and CRLF") {
  const folder scratch;
  const std::filesystem::path file = scratch.path / "ring.json";
  json document = json::parse(own_plans::pooled_send_recv(3).to_string());
  document["name"] = "a \"name\" [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[ \u00e9";
  document["remark"] = {"unknown keys", "stay"};
  std::string text = "\xef\xbb\xbf";
  for (const char next : document.dump(1, '\t') + "\n") {
    text += next == '\n' ? "\r\n" : std::string(1, next);
  }
  std::ofstream(file, std::ios::binary) << text;

  const plan loaded = plan::load(file);
  CHECK(loaded.name() == document["name"].get<std::string>());
  CHECK((loaded.ranks() == 3 && loaded.blocks() == 2 && !loaded.in_place() &&
         loaded.collective() == "sendrecv"));
  loaded.save(file);
  CHECK(json::parse(plan::load(file).to_string()) == document);
  CHECK(outcome::of([&] { loaded.save(scratch.path); }) ==
        rig::failure{plenum::errc::system, "cannot write the plan"});
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.path), {}) == 1);
}

TEST_CASE("pws and pwsf act as a put and a signal for each pair, and only pwsf flushes") {
  const std::string pairs =
      R"("src_buff": [{"type": "i", "index": 0, "size": 1}, {"type": "i", "index": 1, "size": 1}],
      "dst_buff": [{"buffer_id": 0, "index": 0, "size": 1}, {"buffer_id": 0, "index": 1, "size": 1}])";
  const auto rank = [&](int id, const std::string& name) {
    return plenum::detail::concat(
        R"({"id": )", id, R"(, "input_chunks": 2, "output_chunks": 0, "scratch_chunks": 1,
      "channels": [{"channel_type": "port", "connected_to": [)",
        1 - id, R"(]}],
      "remote_buffers": [{"rank": )",
        1 - id, R"(, "type": "o"}],
      "threadblocks": [{"id": 0, "channels": [{"channel_type": "port", "channel_ids": [0]}],
        "remote_buffer_refs": [{"access_channel_type": "port", "remote_buffer_ids": [0]}],
        "ops": [{"name": ")",
        name, R"(", "channel_type": "port", "channel_ids": [0, 0], )", pairs, R"(},
          {"name": "copy", "src_buff": [{"type": "s", "index": 0, "size": 1}], "dst_buff": [{"type": "i", "index": 1, "size": 1}]},
          {"name": "rlxwait", "channel_type": "port", "channel_ids": [0, 0]}]}]})");
  };
  const auto report_for = [&](const std::string& name) {
    return plenum::verify(plan::parse(
        R"({"name": "", "collective": "sendrecv", "protocol": "Simple", "inplace": false, "gpus": [)" +
        rank(0, name) + "," + rank(1, name) + "]}"));
  };
  CHECK(report_for("pwsf").fault == plenum::plan_fault::none);
  const plenum::plan_report unflushed = report_for("pws");
  CAPTURE(unflushed.message);
  CHECK(unflushed.fault == plenum::plan_fault::race);
  CHECK(unflushed.message.ends_with(
      "(pws) and gpus[0].threadblocks[0].ops[1] (copy) conflict: the first reads input chunk 1 of "
      "rank 0, which the second may overwrite meanwhile"));
}

TEST_CASE("packets are fenced only if a rank writes them to itself along with a plain copy") {
  const auto fences = [](const plan& made) {
    std::vector<bool> found;
    for (const auto& next : plenum::detail::program_of(made)->of(0).code) {
      found.push_back(next.is_fenced);
    }
    return found;
  };
  builder made({.collective = "mine", .ranks = 2});
  made.add_block(1).copy(builder::input(1, 0), builder::packets(0, 0));
  made.add_block(0)
      .copy(builder::packets(0, 0), builder::scratch(0, 9))
      .reduce({builder::input(0, 0), builder::packets(0, 0)},
              {builder::output(0, 0), builder::packets(0, 1)});
  made.add_block(0).copy(builder::packets(0, 1), builder::output(0, 0));
  CHECK(fences(made.build()) == std::vector{false, true, true});
  CHECK(fences(own_plans::packet_all_reduce(2, plenum::sum)) == std::vector(3, false));
}

TEST_CASE("a builder rejects what the format cannot express") {
  CHECK(outcome::of([] { builder({.ranks = 0}); }) == refusal("from 1 to 1024 ranks"));
  builder made({.ranks = 3});
  own_plans::block mine = made.add_block(0);
  CHECK(outcome::of([&] { made.add_block(3); }) == refusal("rank 3 is none of the plan's 3 ranks"));
  CHECK(outcome::of([&] { mine.copy(builder::input(1, 0), builder::output(2, 0)); }) ==
        refusal("block 0 of rank 0: no operation copies from R to R"));
  CHECK(outcome::of([&] { mine.signal(made.add_link(1, 2)); }) == refusal("two other ranks"));
  CHECK(outcome::of([&] { mine.acquire(made.add_semaphore(1)); }) == refusal("another rank's"));
  CHECK(outcome::of([&] {
          mine.put(made.add_link(0, 1), builder::input(0, 0), builder::output(1, 0));
        }) == refusal("over a port"));
  CHECK(made.build().blocks() == 1);
  mine.copy(builder::input(0, 1), builder::output(0, 0));
  CHECK(outcome::of([&] { made.build(); }) == refusal("this ends at chunk 2"));
}

}  // namespace reader_tests
