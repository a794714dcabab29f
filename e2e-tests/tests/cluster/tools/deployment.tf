resource "kubernetes_deployment_v1" "web" {
  wait_for_rollout = false
  metadata {
    name        = "web"
    namespace   = var.namespace
    annotations = { "restamp/track" = "true" }
  }
  spec {
    selector {
      match_labels = { app = "web" }
    }
    template {
      metadata {
        labels = { app = "web" }
      }
      spec {
        container {
          name  = "app"
          image = var.image
          env_from {
            config_map_ref {
              name = kubernetes_config_map_v1.app.metadata[0].name
            }
          }
          env_from {
            secret_ref {
              name = "db"
            }
          }
        }
      }
    }
  }
}
