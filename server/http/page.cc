#include "server/http/page.h"

#include <json/value.h>
#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"

namespace pixmill::http {
namespace {

Json::Value TensorsAsJson(const google::protobuf::RepeatedPtrField<v1::TensorInfo>& tensors) {
  Json::Value list(Json::arrayValue);
  for (const v1::TensorInfo& tensor : tensors) {
    Json::Value& json = list.append({});
    json["name"] = tensor.name();
    json["image_file"] = tensor.image_file();
    json["dtype"] = v1::Tensor::DataType_Name(tensor.dtype());
    json["shape"] = Json::arrayValue;
    for (const Json::Int64 size : tensor.shape()) json["shape"].append(size);
  }
  return list;
}

// How a Content-Security-Policy names the page's one <style> or <script>.
std::string HashOfElement(const std::string& tag) {
  std::string_view text = kPageHtml;
  text.remove_prefix(text.find(StrCat("<", tag, ">")) + tag.size() + 2);
  text = text.substr(0, text.find(StrCat("</", tag, ">")));
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return StrCat("'sha256-", absl::Base64Escape(digest), "'");
}

}  // namespace

Response PipelineList(const std::vector<v1::PipelineInfo>& pipelines) {
  Json::Value list;
  list["pipelines"] = Json::arrayValue;
  for (const v1::PipelineInfo& pipeline : pipelines) {
    Json::Value& json = list["pipelines"].append({});
    json["name"] = pipeline.name();
    json["description"] = pipeline.description();
    json["inputs"] = TensorsAsJson(pipeline.inputs());
    json["outputs"] = TensorsAsJson(pipeline.outputs());
  }
  return {.type = "application/json",
          .headers = {{"Cache-Control", "no-store"}},
          .text = list.toStyledString()};
}

Response Page(const std::optional<std::vector<v1::PipelineInfo>>& pipelines) {
  const std::string policy =
      StrCat("default-src 'none'; script-src ", HashOfElement("script"), "; style-src ",
             HashOfElement("style"),
             "; img-src blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
             "frame-ancestors 'none'; require-trusted-types-for 'script'");
  // Only a "<" could end the element that holds the list.
  const std::string list =
      pipelines ? absl::StrReplaceAll(PipelineList(*pipelines).text, {{"<", "\\u003c"}}) : "null";
  return {.type = "text/html; charset=utf-8",
          .headers = {{"Cache-Control", "no-store"}, {"Content-Security-Policy", policy}},
          .text = absl::StrReplaceAll(kPageHtml, {{"{{pipelines}}", list}})};
}

}  // namespace pixmill::http
