#include <gmock/gmock.h>

#include "server/codec/bytes.h"
#include "server/codec/codec.h"
#include "tests/support/kept_files.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {
namespace {

using codec::Metadata;
using codec::ReadMetadata;

TEST(Metadata, AJpegProfileIsJoinedInOrderUnlessAPartIsMissing) {
  const auto with_parts = [](const std::vector<File>& parts) {
    File file = Jpeg(Noise(3), {.exif = Exif(6, true)});
    for (const File& part : parts) {
      const File segment = File{0xff, 0xe2, 0, 17} + Text("ICC_PROFILE") + File(1) + part;
      file.insert(file.begin() + 2, segment.begin(), segment.end());
    }
    return ReadMetadata(file).value();
  };
  const Metadata whole = with_parts({{1, 2, 'a'}, {2, 2, 'b'}});
  EXPECT_EQ(whole.profile, Text("ab"));
  EXPECT_EQ(whole.exif, Exif(6, true));
  EXPECT_EQ(with_parts({{1, 2, 'a'}}).profile, File());
}

TEST(Metadata, PngChunksAreUnpacked) {
  const File deflated_a = {0x78, 0x9c, 0x4b, 0x04, 0x00, 0x00, 0x62, 0x00, 0x62};
  const File before =
      PngChunk("iCCP", Text("name") + File(2) + deflated_a) + PngChunk("cICP", {12, 13, 0, 1});
  const File after = PngChunk("tEXt", Text("Raw profile type exif") + File(1) +
                                          Text("\nexif\n 6\n4578\n69660000 4d4d\n")) +
                     PngChunk("iTXt", Text("XML:com.adobe.xmp") + File(5) + Text("<x/>"));
  const Metadata metadata =
      ReadMetadata(Png(Noise(3), {.before_pixels = before, .after_pixels = after})).value();
  EXPECT_EQ(metadata.profile, Text("a"));
  EXPECT_EQ(metadata.nclx.value_or(codec::Nclx()).primaries, 12);
  EXPECT_EQ(metadata.exif, Text("MM"));
  EXPECT_EQ(metadata.xmp, Text("<x/>"));
}

TEST(Metadata, ATiffsCreditsBecomeExifAndALoopOfPagesEnds) {
  const File artist = File{0x3b, 0x01, 2, 0, 3, 0, 0, 0} + Text("Al") + File(2);
  const File copyright = {0x98, 0x82, 2, 0, 5, 0, 0, 0, 38, 0, 0, 0};
  const File file = Text("II*") + File{0, 8, 0, 0, 0, 2, 0} + artist + copyright +
                    File{8, 0, 0, 0} + Text("2026") + File(1);
  const Metadata metadata = ReadMetadata(file).value();
  EXPECT_EQ(metadata.frames, 1);
  EXPECT_EQ(metadata.exif, Text("MM") + File({0, 42, 0, 0, 0, 8, 0, 2, 1, 0x3b, 0, 2, 0, 0, 0, 3}) +
                               Text("Al") +
                               File({0, 0, 0x82, 0x98, 0, 2, 0, 0, 0, 5, 0, 0, 0, 38}) + File(4) +
                               Text("2026") + File(2));
}

TEST(Metadata, AvifAndHeicHandOverTheirProfileAndExif) {
  for (const std::string& file :
       {KeptFiles(".avif")["turned.avif"], KeptFiles(".heic")["grid.heic"]}) {
    const Metadata metadata = ReadMetadata(Text(file)).value();
    EXPECT_EQ(metadata.profile, Text("a profile"));
    EXPECT_THAT(std::string(codec::TextOf(metadata.exif)),
                testing::AllOf(testing::StartsWith("MM"), testing::HasSubstr("(c) Ann")));
  }
}

}  // namespace
}  // namespace pixmill::samples
