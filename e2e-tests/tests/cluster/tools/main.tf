variable "namespace" {}
variable "level" {}
variable "image" {}

resource "kubernetes_config_map_v1" "app" {
  metadata {
    name      = "app"
    namespace = var.namespace
  }
  data = { level = var.level }
}
